"""Groups of options that several commands take, each arriving as one argument."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any, get_args

from modelprint.cli import options
from modelprint.core.request import DEFAULT_KEY_VARIABLE, RequestFormat
from modelprint.models.options import LoadOptions


def _loading(
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
    allow_pickle: options.AllowPickle = False,
    adapter_base: options.AdapterBase = None,
) -> LoadOptions:
    return LoadOptions(device, dtype, trust_remote_code, allow_pickle, adapter_base)


def _posting(
    header: options.Headers = None,
    api_key_env: options.KeyVariable = DEFAULT_KEY_VARIABLE,
    timeout: options.Timeout = 60,
    send: options.Send = "raw",
    field_name: options.FieldName = None,
    select: options.Select = None,
    body: options.Body = None,
) -> RequestFormat:
    return RequestFormat(
        headers=options.split_headers(header), api_key_env=api_key_env, timeout=timeout, send=send,
        field_name=field_name, select=select, body=options.parse_body(body),
    )  # fmt: skip


Loading = Annotated[LoadOptions, _loading]
Posting = Annotated[RequestFormat, _posting]


def _requests(
    model: options.ModelName = None,
    api: options.Api = None,
    dialect: options.Dialect = None,
    prefill: options.Prefill = True,
    concurrency: options.Concurrency = 4,
    max_queries: options.MaxQueries = None,
    rate: options.Rate = None,
    *,
    posting: Posting,
) -> RequestFormat:
    return replace(
        posting, model=model, api=api, dialect=dialect, prefill=prefill, concurrency=concurrency,
        max_queries=max_queries, rate=rate,
    )  # fmt: skip


def _checking(
    method: options.MethodChoice = None,
    beta: options.Beta = None,
    encoder: options.Encoder = None,
    seed: options.CheckSeed = None,
    exhaustive: options.Exhaustive = False,
    access: options.AccessChoice = None,
    top_k: options.TopK = None,
    samples: options.Samples = None,
) -> dict[str, Any]:
    return {
        "method": method,
        "beta": beta,
        "encoder": encoder,
        "seed": seed,
        "exhaustive": exhaustive,
        "access": access,
        "top_k": top_k,
        "samples": samples,
    }


def _spreading(ray: options.Ray = None, workers: options.Workers = None) -> dict[str, Any]:
    return {"ray": ray, "workers": workers}


Requests = Annotated[RequestFormat, _requests]
Checking = Annotated[dict[str, Any], _checking]
Spreading = Annotated[dict[str, Any], _spreading]


def flattened(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer must see it, with each group's options among its own parameters."""
    groups = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        maker = get_args(parameter.annotation)[-1:]
        if maker and inspect.isfunction(maker[0]):
            groups[name] = flattened(maker[0])
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**arguments: Any) -> Any:
        for name, make in groups.items():
            arguments[name] = make(**{own: arguments.pop(own) for own in inspect.signature(make).parameters})
        return command(**arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
