"""The library's verbs. Each imports what it needs, so that PyTorch loads only for local models."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pydantic import ValidationError

from modelprint.errors import ModelprintError
from modelprint.lineage.check import check
from modelprint.lineage.verdict import LineageResult
from modelprint.models.options import EncoderLike, LoadOptions, ModelLike, Preprocessing
from modelprint.progress import SILENT, Reporter
from modelprint.store.archive import Fingerprint, load
from modelprint.store.files import check_destination
from modelprint.store.integrity import IntegrityFingerprint, TwinRecipe
from modelprint.store.lineage import LineageFingerprint, Recipe, Rule
from modelprint.store.schema import Method, first_fault
from modelprint.targets.access import Access, AccessKind
from modelprint.targets.request import RequestFormat

if TYPE_CHECKING:
    from modelprint.integrity.check import ApplicationLike, IntegrityResult

_DEFAULT_OPTIONS = LoadOptions()
_DEFAULT_REQUEST = RequestFormat()
_PUBLISHED_PREPROCESSING = Preprocessing()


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
    if recipe.base_prompt != recipe.base_prompt.rstrip():
        raise ModelprintError("the base prompt must not end in white space, which merges with the suffix")
    if any(isinstance(models, str) for models in (controls, decoys, exclude)):
        raise ModelprintError("controls, decoys and exclude each take a list of models")
    path = _destination(output, seed, overwrite)

    from modelprint.lineage.build import build

    return build(
        model, path, controls=controls, decoys=decoys, exclude=exclude, parent=parent, recipe=recipe,
        rule=rule, seed=seed, overwrite=overwrite, options=options, reporter=reporter,
    )  # fmt: skip


def twins(
    encoder: EncoderLike,
    samples: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    method: Method = "default",
    preprocessing: Preprocessing = _PUBLISHED_PREPROCESSING,
    seed: int | None = None,
    overwrite: bool = False,
    options: LoadOptions = _DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
    **settings: object,
) -> IntegrityFingerprint:
    """Fingerprint an image or speech encoder, from a folder of ordinary `samples`.

    `settings` change the method's recipe, as in `pairs=30, input_path=["jpeg:90"]`.
    """
    with _checked_settings():
        published = TwinRecipe.paper() if method == "paper" else TwinRecipe(method=method)
        recipe = TwinRecipe.model_validate(published.model_dump() | settings)
    path = _destination(output, seed, overwrite)
    if not Path(samples).is_dir():
        raise ModelprintError(f"there is no folder {samples}; give --samples a folder of ordinary inputs")

    from modelprint.integrity.build import build

    with _checked_settings():
        return build(
            encoder, Path(samples), path, recipe=recipe, stated=preprocessing, seed=seed,
            overwrite=overwrite, options=options, reporter=reporter,
        )  # fmt: skip


def verify(
    fingerprint: Fingerprint | str | os.PathLike[str],
    target: "ModelLike | ApplicationLike",
    *,
    method: Method | None = None,
    alpha: float | None = None,
    seed: int | None = None,
    reporter: Reporter = SILENT,
    access: AccessKind = "full",
    top_k: int = 20,
    samples: int = 100,
    z: float | None = None,
    options: LoadOptions = _DEFAULT_OPTIONS,
    beta: float | None = None,
    request: RequestFormat = _DEFAULT_REQUEST,
) -> "LineageResult | IntegrityResult":
    """Test a language model's lineage, or an application's encoder: the fingerprint says which.

    `access` to `options` apply to lineage, and `beta` and `request` to integrity.
    `seed` fixes the samples, or the order of the pairs.
    """
    fingerprint = _opened(fingerprint)
    if method not in (None, "default", "paper"):
        raise ModelprintError(f"unknown method {method!r}; use 'default' or 'paper'")
    if isinstance(fingerprint, IntegrityFingerprint):
        from modelprint.integrity.check import check as check_application

        return check_application(
            fingerprint, cast("ApplicationLike", target), form=request, method=method, alpha=alpha,
            beta=beta, seed=seed, reporter=reporter,
        )  # fmt: skip
    with _checked_settings():
        return check(
            fingerprint, cast(ModelLike, target), access=Access(kind=access, top_k=top_k, samples=samples),
            method=method, alpha=alpha, z=z, seed=seed, options=options, reporter=reporter,
        )  # fmt: skip


def export(fingerprint: Fingerprint | str | os.PathLike[str], folder: str | os.PathLike[str]) -> Path:
    """Write the twins under neutral names, for use by hand. Returns the answer sheet to fill and `verify`."""
    from modelprint.integrity.check import all_files
    from modelprint.targets import sheet

    return sheet.export(all_files(_twins_of(fingerprint)), Path(folder))


def sharpen(
    fingerprint: Fingerprint | str | os.PathLike[str],
    known_good: "ApplicationLike",
    *,
    request: RequestFormat = _DEFAULT_REQUEST,
    reporter: Reporter = SILENT,
) -> IntegrityFingerprint:
    """A copy of the fingerprint, fitted to a deployment that is known to hold the intact encoder."""
    from modelprint.integrity import sharpen

    return sharpen.sharpen(_twins_of(fingerprint), known_good, request, reporter)


def _opened(fingerprint: Fingerprint | str | os.PathLike[str]) -> Fingerprint:
    return fingerprint if isinstance(fingerprint, Fingerprint) else load(fingerprint)


def _twins_of(fingerprint: Fingerprint | str | os.PathLike[str]) -> IntegrityFingerprint:
    opened = _opened(fingerprint)
    if not isinstance(opened, IntegrityFingerprint):
        raise ModelprintError("this is a lineage fingerprint; give one made by `modelprint twins`")
    return opened


def _destination(output: str | os.PathLike[str] | None, seed: int | None, overwrite: bool) -> Path | None:
    if seed is not None and seed < 0:
        raise ModelprintError("the seed must not be negative")
    if output is not None:
        check_destination(Path(output), overwrite=overwrite)
    return None if output is None else Path(output)


@contextmanager
def _checked_settings() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ModelprintError(f"bad setting, {first_fault(error)}") from error
