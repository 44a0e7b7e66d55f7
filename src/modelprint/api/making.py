"""Make fingerprints, and change them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from modelprint.api.arguments import FilePath, check_seed, checked_settings, destination, opened
from modelprint.errors import ModelprintError
from modelprint.models.options import DEFAULT_OPTIONS, EncoderLike, LoadOptions, ModelLike, Preprocessing
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.archive import Fingerprint
from modelprint.store.integrity import IntegrityFingerprint, TwinRecipe
from modelprint.store.ledger import FILE, Ledger
from modelprint.store.lineage import LineageFingerprint, Recipe, Rule
from modelprint.store.schema import Method
from modelprint.targets.request import DEFAULT_REQUEST, RequestFormat
from modelprint.workers.team import hire

if TYPE_CHECKING:
    from modelprint.integrity.check import ApplicationLike

_PUBLISHED_PREPROCESSING = Preprocessing()


def fingerprint(
    model: ModelLike,
    output: FilePath | None = None,
    *,
    controls: Sequence[ModelLike] = (),
    decoys: Sequence[ModelLike] = (),
    exclude: Sequence[ModelLike] = (),
    parent: ModelLike | None = None,
    chat: bool = False,
    method: Method = "default",
    alpha: float = 0.01,
    seed: int | None = None,
    overwrite: bool = False,
    options: LoadOptions = DEFAULT_OPTIONS,
    ray: str | None = None,
    workers: int | None = None,
    reporter: Reporter = SILENT,
    **settings: object,
) -> LineageFingerprint:
    """Fingerprint a language model. With `output`, save it there and resume after a kill.

    `chat` makes probes that are sent as a user's message, for a base that has a chat template.
    `settings` change the method's recipe, as in `probes=80, steps=40`.
    """
    with checked_settings():
        usual = Recipe.paper() if method == "paper" else Recipe.chat() if chat else Recipe()
        recipe = usual.with_changes(method=method, **settings)
        rule = Rule(alpha=alpha)
    if recipe.base_prompt != recipe.base_prompt.rstrip():
        raise ModelprintError("the base prompt must not end in white space, which merges with the suffix")
    if any(isinstance(models, str) for models in (controls, decoys, exclude)):
        raise ModelprintError("controls, decoys and exclude each take a list of models")
    check_seed(seed)
    path = destination(output, overwrite)

    from modelprint.lineage.build import build

    with hire(ray, workers) as hired:
        return build(
            model, path, controls=controls, decoys=decoys, exclude=exclude, parent=parent, recipe=recipe,
            mode="chat" if chat else "raw", rule=rule, seed=seed, overwrite=overwrite, options=options,
            workers=hired, reporter=reporter,
        )  # fmt: skip


def twins(
    encoder: EncoderLike,
    samples: FilePath,
    output: FilePath | None = None,
    *,
    method: Method = "default",
    preprocessing: Preprocessing = _PUBLISHED_PREPROCESSING,
    seed: int | None = None,
    overwrite: bool = False,
    options: LoadOptions = DEFAULT_OPTIONS,
    ray: str | None = None,
    workers: int | None = None,
    reporter: Reporter = SILENT,
    **settings: object,
) -> IntegrityFingerprint:
    """Fingerprint an image or speech encoder, from a folder of ordinary `samples`.

    `settings` change the method's recipe, as in `pairs=30, input_path=["jpeg:90"]`.
    """
    with checked_settings():
        published = TwinRecipe.paper() if method == "paper" else TwinRecipe(method=method)
        recipe = TwinRecipe.model_validate(published.model_dump() | settings)
    check_seed(seed)
    path = destination(output, overwrite)
    if not Path(samples).is_dir():
        raise ModelprintError(f"there is no folder {samples}; give --samples a folder of ordinary inputs")

    from modelprint.integrity.build import build

    with hire(ray, workers) as hired, checked_settings():
        return build(
            encoder, Path(samples), path, recipe=recipe, stated=preprocessing, seed=seed,
            overwrite=overwrite, options=options, workers=hired, reporter=reporter,
        )  # fmt: skip


def export(fingerprint: Fingerprint | FilePath, folder: FilePath) -> Path:
    """Write the twins under neutral names, for use by hand. Returns the answer sheet to fill and `verify`."""
    from modelprint.integrity.check import all_files
    from modelprint.targets import sheet

    made, path = _twins_of(fingerprint)
    written = sheet.export(all_files(made), Path(folder))
    Ledger(made, path, SILENT).add(f"{FILE}{written}", commitment.window(made).positions)
    return written


def sharpen(
    fingerprint: Fingerprint | FilePath,
    known_good: "ApplicationLike",
    *,
    request: RequestFormat = DEFAULT_REQUEST,
    reporter: Reporter = SILENT,
) -> IntegrityFingerprint:
    """A copy of the fingerprint, fitted to a deployment that is known to hold the intact encoder."""
    from modelprint.integrity import sharpen

    return sharpen.sharpen(_twins_of(fingerprint)[0], known_good, request, reporter)


def _twins_of(fingerprint: Fingerprint | FilePath) -> tuple[IntegrityFingerprint, Path | None]:
    made, path = opened(fingerprint)
    if not isinstance(made, IntegrityFingerprint):
        raise ModelprintError("this is a lineage fingerprint; give one made by `modelprint twins`")
    return made, path
