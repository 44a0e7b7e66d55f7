"""The library's verbs. Each imports what it needs, so that PyTorch loads only for local models."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from modelprint.errors import ModelprintError
from modelprint.lineage.check import check
from modelprint.lineage.verdict import LineageResult
from modelprint.models.options import LoadOptions, ModelLike
from modelprint.progress import SILENT, Reporter
from modelprint.store.archive import load
from modelprint.store.files import check_destination
from modelprint.store.lineage import LineageFingerprint, Recipe, Rule
from modelprint.store.schema import Method, first_fault
from modelprint.targets.access import Access, AccessKind

_DEFAULT_OPTIONS = LoadOptions()


def fingerprint(
    model: ModelLike,
    output: str | os.PathLike[str] | None = None,
    *,
    controls: Sequence[ModelLike] = (),
    decoys: Sequence[ModelLike] = (),
    exclude: Sequence[ModelLike] = (),
    parent: ModelLike | None = None,
    method: Method = "default",
    alpha: float = 0.01,
    seed: int | None = None,
    overwrite: bool = False,
    options: LoadOptions = _DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
    **settings: object,
) -> LineageFingerprint:
    """Fingerprint a language model. With `output`, save it there and resume after a kill.

    `settings` change the method's recipe, as in `probes=80, steps=40`.
    """
    with _checked_settings():
        recipe = (Recipe.paper() if method == "paper" else Recipe(method=method)).with_changes(**settings)
        rule = Rule(alpha=alpha)
    if seed is not None and seed < 0:
        raise ModelprintError("the seed must not be negative")
    if recipe.base_prompt != recipe.base_prompt.rstrip():
        raise ModelprintError("the base prompt must not end in white space, which merges with the suffix")
    if any(isinstance(models, str) for models in (controls, decoys, exclude)):
        raise ModelprintError("controls, decoys and exclude each take a list of models")
    path = Path(output) if output is not None else None
    if path:
        check_destination(path, overwrite=overwrite)

    from modelprint.lineage.build import build

    return build(
        model, path, controls=controls, decoys=decoys, exclude=exclude, parent=parent, recipe=recipe,
        rule=rule, seed=seed, overwrite=overwrite, options=options, reporter=reporter,
    )  # fmt: skip


def verify(
    fingerprint: LineageFingerprint | str | os.PathLike[str],
    target: ModelLike,
    *,
    access: AccessKind = "full",
    top_k: int = 20,
    samples: int = 100,
    method: Method | None = None,
    alpha: float | None = None,
    z: float | None = None,
    seed: int | None = None,
    options: LoadOptions = _DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
) -> LineageResult:
    """Test whether `target` is derived from the fingerprinted model.

    `method`, `alpha` and `z` default to the fingerprint's own. `seed` fixes the samples.
    """
    if not isinstance(fingerprint, LineageFingerprint):
        fingerprint = load(fingerprint)
    if method not in (None, "default", "paper"):
        raise ModelprintError(f"unknown method {method!r}; use 'default' or 'paper'")
    with _checked_settings():
        return check(
            fingerprint, target, access=Access(kind=access, top_k=top_k, samples=samples),
            method=method, alpha=alpha, z=z, seed=seed, options=options, reporter=reporter,
        )  # fmt: skip


@contextmanager
def _checked_settings() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ModelprintError(f"bad setting, {first_fault(error)}") from error
