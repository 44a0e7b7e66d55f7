"""Add checks to a history, and draw its timeline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelprint.api.arguments import Fingerprint, check_alpha, checked_settings, destination, opened
from modelprint.api.checking import settings_of
from modelprint.api.targets import NotesOnly, cause_of, distinct_targets, keep_key_to_one_host
from modelprint.core import runner
from modelprint.core.request import DEFAULT_REQUEST, RequestFormat
from modelprint.core.settings import Settings
from modelprint.errors import ModelprintError
from modelprint.models.options import DEFAULT_OPTIONS, EncoderLike, LoadOptions
from modelprint.progress import SILENT, Reporter
from modelprint.stats.sequential import share_of_alpha
from modelprint.store import commitment
from modelprint.store.files import FilePath, as_path, atomic_write
from modelprint.store.history import Entry, History, is_history
from modelprint.store.schema import Method
from modelprint.targets.lists import Target
from modelprint.targets.observations import AccessKind
from modelprint.targets.secrets import shown
from modelprint.text import storable


def watch(
    fingerprint: Fingerprint | FilePath,
    targets: FilePath | Target | Sequence[FilePath | Target],
    history: FilePath,
    *,
    alpha: float | None = None,
    method: Method | None = None,
    seed: int | None = None,
    start: int | None = None,
    exhaustive: bool = False,
    request: RequestFormat = DEFAULT_REQUEST,
    access: AccessKind | None = None,
    top_k: int | None = None,
    samples: int | None = None,
    z: float | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    beta: float | None = None,
    encoder: EncoderLike | None = None,
    reporter: Reporter = SILENT,
) -> list[Entry]:
    """Check each target once, as `verify` does, and add the results to `history`.

    For a pin, `alpha` bounds the chance of any false alarm in the whole history of one target.
    A failed check gives an entry with an `error`.
    """
    made, path = opened(fingerprint)
    listed = [targets] if isinstance(targets, str | Path | Target) else targets
    unique = distinct_targets(listed, request)  # type: ignore[arg-type]
    keep_key_to_one_host(unique, request)
    check_alpha(alpha)
    asked = settings_of(
        alpha=alpha or made.rule.alpha, method=method, seed=seed, start=start, exhaustive=exhaustive,
        request=request, access=access, top_k=top_k, samples=samples, options=options, beta=beta,
        encoder=encoder, z=z,
    )  # fmt: skip
    runner.applicable_test(made, asked)
    store, told = History(as_path(history)), reporter if len(unique) == 1 else NotesOnly(reporter)
    return [_checked(made, path, target, asked, store, told) for target in unique]


def _checked(
    made: Fingerprint,
    path: Path | None,
    target: Target,
    settings: Settings,
    history: History,
    reporter: Reporter,
) -> Entry:
    name = storable(shown(target.location) + (f" ({target.model})" if target.model else ""))
    entry = history.begin(commitment.digest(made), name, made.subject.name)
    if runner.applicable_test(made, settings).is_repeatable:
        settings = replace(settings, alpha=(settings.alpha or 0) * share_of_alpha(entry.number))
    settings = replace(settings, request=replace(settings.request, model=target.model))
    try:
        with checked_settings():
            result = runner.run(made, path, target.location, settings, reporter)
        entry = entry.model_copy(update={"result": result.model_dump(mode="json")})
    except Exception as error:  # a target can fail in any way, and the history should say so
        entry = entry.model_copy(update={"error": storable(cause_of(error, target.location))})
    history.finish(entry)
    return entry


def timeline(history: FilePath, output: FilePath | None = None, *, overwrite: bool = False) -> list[Entry]:
    """Read a history. With `output`, write its timeline as an HTML page."""
    if not is_history(source := as_path(history)):
        raise ModelprintError(f"{history} is not a history; give the file that `watch --history` wrote")
    entries = History(source).entries()
    if path := destination(output, overwrite, sources=(source,)):
        from modelprint.pages.timeline import render

        page = render(entries)
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(page.encode())
    return entries
