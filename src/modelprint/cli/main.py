"""The command's entry point. Exit code 1 is a verdict, so every failure exits 2."""

import os
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from modelprint.cli import compare, demo, fingerprint, pin, plan, records, scan, show, twins, verify, watch
from modelprint.cli.groups import flattened
from modelprint.errors import ModelprintError, first_line, naming_extras
from modelprint.store.files import as_path
from modelprint.text import plain

ERROR = 2
INTERRUPTED = 130
# With no spinning at all, a quiet machine loses a third on small tensors; 700 turns take some microseconds.
_PATIENT_THREADS = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "700", "OPENBLAS_THREAD_TIMEOUT": "4"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Catch failures before Typer does: it turns a closed pipe, among others, into exit code 1."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            try:
                with naming_extras():
                    command(**{name: _expanded(value) for name, value in arguments.items()})
            finally:
                sys.stdout.flush()
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            _fail("interrupted; the same command resumes any finished work", INTERRUPTED)
        except ModelprintError as error:
            _fail(f"error: {error}", ERROR)
        except OSError as error:
            if isinstance(error, BrokenPipeError):  # or Python fails again, flushing at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            _fail(f"error: {first_line(error)}", ERROR)
        except (Exception, SystemExit) as error:
            if os.environ.get("MODELPRINT_DEBUG"):
                traceback.print_exc()
            cause = f"{type(error).__name__}: {first_line(error)}"
            _fail(f"error: unexpected {cause}; set MODELPRINT_DEBUG=1 for a traceback", ERROR)

    return run


def _expanded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_expanded, value))
    return as_path(value) if isinstance(value, Path) else value


def _fail(message: str, code: int) -> None:
    print(plain(message), file=sys.stderr)
    raise typer.Exit(code)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("modelprint"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fingerprint a model, and test whether a model that you cannot look inside comes from it."""


for _command in (
    demo.demo,
    fingerprint.fingerprint,
    twins.twins,
    pin.pin,
    verify.verify,
    compare.compare,
    compare.identify,
    watch.watch,
    scan.scan,
    records.report,
    records.sign,
    show.show,
    records.excerpt,
    twins.export,
    twins.sharpen,
    plan.plan,
):
    app.command()(_guarded(flattened(_command)))


def main() -> None:
    # Threads that spin as they wait starve each other as soon as another process wants a core.
    if os.environ.keys().isdisjoint(_PATIENT_THREADS):
        os.environ.update(_PATIENT_THREADS)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="modelprint")
