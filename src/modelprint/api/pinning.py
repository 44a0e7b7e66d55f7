"""Pin a language model or an embedding model."""

import os
import secrets
from collections.abc import Callable, Sequence
from typing import Any, Literal

from modelprint.api.arguments import check_seed, checked_settings, destination
from modelprint.core.budget import Budget
from modelprint.core.documents import save
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat, asks_for_embeddings, is_url
from modelprint.errors import ModelprintError, naming_extras
from modelprint.methods.pins.schema import Pin, PinRule
from modelprint.methods.vectors.method import is_remote, reached
from modelprint.methods.vectors.schema import VectorPin, VectorRule
from modelprint.models.options import DEFAULT_OPTIONS, LoadOptions, ModelLike
from modelprint.progress import SILENT, Reporter
from modelprint.store.files import FilePath, as_path
from modelprint.store.journal import Journal
from modelprint.targets.tables import read_text

LONGEST_TEXT = 8000  # characters


@naming_extras()
def pin(
    source: ModelLike | Callable[[list[str]], Any],
    output: FilePath | None = None,
    *,
    texts: Sequence[str] | FilePath | None = None,
    access: Literal["top-k", "greedy", "samples"] | None = None,
    alpha: float = 0.01,
    seed: int | None = None,
    overwrite: bool = False,
    request: RequestFormat = DEFAULT_REQUEST,
    options: LoadOptions = DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
) -> Pin | VectorPin:
    """Pin a model as it is now, from its weights, its URL, or a function that embeds a list of texts.

    `texts` are passages like those in your index, or a file with one on each line; they are for embeddings.
    `access` is how much of a language model's URL to use; by default the most.
    """
    check_seed(seed)
    path, journal = destination(output, overwrite), Journal()
    passages, chosen = _passages(texts), secrets.randbits(63) if seed is None else seed
    with checked_settings():
        rule, vector_rule = PinRule(alpha=alpha), VectorRule(alpha=alpha)
    embeds = _embeds(source, request, options)
    if texts is not None and not embeds:
        raise ModelprintError("--texts applies only to an embedding model; leave it out")
    if access and (embeds or not is_url(source)):
        raise ModelprintError("--access applies only to the URL of a language model; leave it out")

    made: Pin | VectorPin
    if embeds:
        from modelprint.methods.vectors import making

        if is_remote(source):
            with reached(source, request, Budget(request.max_queries)) as target:
                made = making.pin_target(target, passages, vector_rule, chosen, reporter)
        else:
            made = making.pin_weights(str(source), passages, vector_rule, chosen, options, reporter)
    elif isinstance(source, str) and is_url(source):
        from modelprint.methods.pins.from_url import pin_url

        made, journal = pin_url(source, path, rule, seed, access, request, reporter)
    else:
        from modelprint.methods.pins.from_weights import pin_weights

        assert not callable(source)
        made = pin_weights(source, rule, chosen, options, reporter)
    if path:
        save(made, path, overwrite=overwrite)
    journal.discard()
    return made


def _embeds(source: object, request: RequestFormat, options: LoadOptions) -> bool:
    if is_remote(source):
        return not is_url(source) or asks_for_embeddings(str(source), request)
    if not isinstance(source, str | os.PathLike):
        return False
    from modelprint.models.embedders import embeds_text  # brings in PyTorch

    return embeds_text(source, options)


def _passages(texts: Sequence[str] | FilePath | None) -> list[str]:
    if texts is None:
        return []
    lines = read_text(as_path(texts)).split("\n") if isinstance(texts, str | os.PathLike) else texts
    if not (found := list(dict.fromkeys(filter(None, (line.strip()[:LONGEST_TEXT] for line in lines))))):
        raise ModelprintError("--texts holds no text; give one passage on each line")
    return found
