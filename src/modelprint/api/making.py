"""Make fingerprints, and change them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from modelprint.api.arguments import Fingerprint, check_seed, checked_settings, destination, opened
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat
from modelprint.core.settings import Settings, flag
from modelprint.errors import ModelprintError, naming_extras
from modelprint.methods.probes.schema import LineageFingerprint, ProbeRule, Recipe
from modelprint.methods.twins.schema import IntegrityFingerprint, TwinRecipe
from modelprint.models.options import DEFAULT_OPTIONS, EncoderLike, LoadOptions, ModelLike, Preprocessing
from modelprint.progress import SILENT, Reporter
from modelprint.store import commitment
from modelprint.store.files import FilePath, as_path
from modelprint.store.ledger import FILE, Ledger
from modelprint.store.schema import Method
from modelprint.workers import start_workers

if TYPE_CHECKING:
    from modelprint.methods.twins.connection import ApplicationLike

_PUBLISHED_PREPROCESSING = Preprocessing()


class Tuning(TypedDict, total=False):
    """The finer settings of the search for probes. `Recipe` and `SearchSettings` explain each."""

    screening: int
    decoy_weight: float
    decoy_floor: float
    late_bias: float
    rank_bias: float
    equalise: bool
    momentum: float
    greedy: bool
    combine: int
    patience: int
    rechecks: int
    goal: float | None
    batch: int


@naming_extras()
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
    probes: int | None = None,
    steps: int | None = None,
    candidates: int | None = None,
    top_k: int | None = None,
    suffix_length: int | None = None,
    base_prompt: str | None = None,
    placeholder: str | None = None,
    pairs: Literal["category", "random"] | None = None,
    margin_weight: float | None = None,
    robustness_weight: float | None = None,
    **tuning: Unpack[Tuning],
) -> LineageFingerprint:
    """Fingerprint a language model. With `output`, save it there and resume after a kill.

    `chat` makes probes that are sent as a user's message, for a base that has a chat template.
    The arguments from `probes` on change the method's recipe.
    """
    settings = _given(
        probes=probes, steps=steps, candidates=candidates, top_k=top_k, suffix_length=suffix_length,
        base_prompt=base_prompt, placeholder=placeholder, pairs=pairs, margin_weight=margin_weight,
        robustness_weight=robustness_weight,
    ) | tuning  # fmt: skip
    with checked_settings():
        usual = Recipe.paper() if method == "paper" else Recipe.chat() if chat else Recipe()
        recipe = usual.with_changes(method=method, **settings)
        rule = ProbeRule.of("chat" if chat else "raw", alpha=alpha)
    _refuse_others(settings, Recipe.ONLY_FOR, method)
    if recipe.base_prompt != recipe.base_prompt.rstrip():
        raise ModelprintError("the base prompt must not end in white space, which merges with the suffix")
    if any(isinstance(models, str) for models in (controls, decoys, exclude)):
        raise ModelprintError("controls, decoys and exclude each take a list of models")
    check_seed(seed)
    path = destination(output, overwrite)

    from modelprint.methods.probes.build import build

    with start_workers(ray, workers) as started:
        return build(
            model, path, controls=controls, decoys=decoys, exclude=exclude, parent=parent, recipe=recipe,
            mode="chat" if chat else "raw", rule=rule, seed=seed, overwrite=overwrite, options=options,
            workers=started, reporter=reporter,
        )  # fmt: skip


@naming_extras()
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
    exact_pairs: int | None = None,
    pairs: int | None = None,
    steps: int | None = None,
    epsilon: float | None = None,
    learning_rate: float | None = None,
    batch: int | None = None,
    input_path: Sequence[str] | None = None,
    importance: bool | None = None,
    similarity_band: tuple[float, float] | None = None,
) -> IntegrityFingerprint:
    """Fingerprint an image or speech encoder, from a folder of ordinary `samples`.

    The arguments from `exact_pairs` on change the method's recipe, as in `input_path=["jpeg:90"]`.
    """
    settings = _given(
        exact_pairs=exact_pairs, pairs=pairs, steps=steps, epsilon=epsilon, learning_rate=learning_rate,
        batch=batch, input_path=input_path, importance=importance, similarity_band=similarity_band,
    )  # fmt: skip
    with checked_settings():
        published = TwinRecipe.paper() if method == "paper" else TwinRecipe(method=method)
        recipe = TwinRecipe.model_validate(published.model_dump() | settings)
    _refuse_others(settings, TwinRecipe.ONLY_FOR, method)
    check_seed(seed)
    path = destination(output, overwrite)
    if not as_path(samples).is_dir():
        raise ModelprintError(f"there is no folder {samples}; give --samples a folder of ordinary inputs")

    from modelprint.methods.twins.build import build

    with start_workers(ray, workers) as started, checked_settings():
        return build(
            encoder, as_path(samples), path, recipe=recipe, stated=preprocessing, seed=seed,
            overwrite=overwrite, options=options, workers=started, reporter=reporter,
        )  # fmt: skip


@naming_extras()
def export(fingerprint: Fingerprint | FilePath, folder: FilePath) -> Path:
    """Write the twins under neutral names, for use by hand. Returns the answer sheet to fill and `verify`."""
    from modelprint.methods.twins.connection import sheet_files
    from modelprint.targets import sheet

    made, path = _twins_of(fingerprint)
    sheet.check_folder(as_path(folder))
    files = {name: content() for name, content in sheet_files(made).items()}
    Ledger(made, path, SILENT).add(
        f"{FILE}{as_path(folder) / sheet.SHEET}", commitment.window(made).positions
    )
    return sheet.export(files, as_path(folder))


@naming_extras()
def sharpen(
    fingerprint: Fingerprint | FilePath,
    known_good: "ApplicationLike",
    *,
    request: RequestFormat = DEFAULT_REQUEST,
    reporter: Reporter = SILENT,
) -> IntegrityFingerprint:
    """A copy of the fingerprint, fitted to a deployment that is known to hold the intact encoder."""
    from modelprint.methods.twins import sharpen

    return sharpen.sharpen(*_twins_of(fingerprint), known_good, Settings(request=request), reporter)


def _given(**settings: object) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}


def _refuse_others(settings: Mapping[str, object], only_for: Mapping[str, Method], method: Method) -> None:
    for name in settings:
        if only_for.get(name, method) != method:
            raise ModelprintError(f"{flag(name)} applies only with --method {only_for[name]}; leave it out")


def _twins_of(fingerprint: Fingerprint | FilePath) -> tuple[IntegrityFingerprint, Path | None]:
    made, path = opened(fingerprint)
    if not isinstance(made, IntegrityFingerprint):
        raise ModelprintError(f"this is a fingerprint for {made.kind}; give one made by `modelprint twins`")
    return made, path
