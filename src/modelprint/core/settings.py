"""What the caller asks of a check."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from modelprint.core.request import DEFAULT_REQUEST, RequestFormat
from modelprint.models.options import DEFAULT_OPTIONS, LoadOptions
from modelprint.store.schema import Manifest, Method

_FOR_ANY_URL = {"headers", "api_key_env", "timeout", "rate", "max_queries"}
_FLAGS = {"field_name": "--field", "prefill": "--no-prefill"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    method: Method | None = None  # None stands for the fingerprint's, here and below
    alpha: float | None = None
    seed: int | None = None
    start: int | None = None
    exhaustive: bool = False
    stop_below: float | None = None
    request: RequestFormat = DEFAULT_REQUEST
    options: LoadOptions = DEFAULT_OPTIONS
    own: dict[str, Any] = field(default_factory=dict)  # those that only some tests take, if given
    is_recorded: bool = False

    def method_for(self, fingerprint: Manifest) -> Method:
        return self.method or fingerprint.method

    def given(self) -> set[str]:
        """The options that depart from their defaults, less those that every test takes."""
        changed = _changed(self.request, DEFAULT_REQUEST) | _changed(self.options, DEFAULT_OPTIONS)
        return (changed | self.own.keys()) - _FOR_ANY_URL

    def without(self, names: set[str]) -> Self:
        def reset(group: Any, default: Any) -> Any:
            return replace(group, **{name: getattr(default, name) for name in names & vars(group).keys()})

        return replace(
            self,
            request=reset(self.request, DEFAULT_REQUEST),
            options=reset(self.options, DEFAULT_OPTIONS),
            own={name: value for name, value in self.own.items() if name not in names},
        )


def flag(option: str) -> str:
    return _FLAGS.get(option, f"--{option.replace('_', '-')}")


def _changed(group: Any, default: Any) -> set[str]:
    return {one.name for one in fields(group) if getattr(group, one.name) != getattr(default, one.name)}
