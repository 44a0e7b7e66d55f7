"""Lineage from weights alone."""

import os
import secrets
from collections.abc import Sequence

from modelprint.api.arguments import check_alpha, check_seed
from modelprint.checkpoints.checkpoint import Checkpoint
from modelprint.checkpoints.opening import open_checkpoint
from modelprint.errors import ModelprintError, naming_extras
from modelprint.methods.weights import comparison, identification
from modelprint.methods.weights import library as bases
from modelprint.methods.weights.comparison import Comparison
from modelprint.methods.weights.identification import Identification
from modelprint.models.options import DEFAULT_OPTIONS, LoadOptions, ModelLike
from modelprint.progress import SILENT, Reporter
from modelprint.store.files import FilePath, as_path


@naming_extras()
def compare(
    base: ModelLike,
    suspect: ModelLike,
    *,
    alpha: float = 0.01,
    seed: int | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
) -> Comparison:
    """Whether two models' weights come from one training run. Neither is downloaded or run.

    `seed` chooses the neurons. By default it is drawn anew, so that a suspect cannot know them.
    """
    check_alpha(alpha)
    check_seed(seed)
    seed = secrets.randbits(32) if seed is None else seed
    return comparison.compare(_opened(base, options), _opened(suspect, options), alpha, seed, reporter)


@naming_extras()
def identify(
    model: ModelLike,
    *,
    library: FilePath | Sequence[FilePath] = (),
    known: bool = True,
    alpha: float = 0.01,
    options: LoadOptions = DEFAULT_OPTIONS,
    reporter: Reporter = SILENT,
) -> Identification:
    """Which base the model comes from: of the `known` public ones, and those in the `library` folders.

    `alpha` bounds the chance of naming any base wrongly.
    """
    check_alpha(alpha)
    folders = [library] if isinstance(library, str | os.PathLike) else library
    entries = [entry for folder in folders for entry in bases.entries_of(as_path(folder))]
    if not (entries or known):
        raise ModelprintError("there is no base to compare with; give --library, or leave out --no-known")
    suspect = _opened(model, options)
    return identification.identify(
        suspect, bases.sketches(entries + bases.shipped() * known, reporter), alpha, reporter
    )


def _opened(model: ModelLike, options: LoadOptions) -> Checkpoint:
    if isinstance(model, str | os.PathLike):
        return open_checkpoint(
            os.fspath(model), allow_pickle=options.allow_pickle, adapter_base=options.adapter_base
        )
    from modelprint.models.loading import resolve  # brings in PyTorch

    return resolve(model, options).checkpoint
