"""An application that is used by hand: a folder of files, and a CSV sheet for its answers."""

from collections.abc import Mapping
from pathlib import Path

from modelprint.errors import ModelprintError, RequestFailedError
from modelprint.store.files import atomic_write
from modelprint.store.observations import Answer
from modelprint.targets.answers import Application, parse
from modelprint.targets.tables import read_table, read_text

SHEET = "answers.csv"
_BLANKS = {"", "n/a", "#n/a", "-", "?"}


def export(files: Mapping[str, bytes], folder: Path) -> Path:
    """Write the files, and a sheet that lists them in the same order. Returns the sheet's path."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ModelprintError(f"{folder} already exists and is not an empty folder; choose another")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    sheet = "".join(f"{row}\r\n" for row in ["file,answer", *(f"{name}," for name in files)])
    # The mark makes spreadsheets read, and so save, the sheet as UTF-8.
    for name, content in {**files, SHEET: sheet.encode("utf-8-sig")}.items():
        with atomic_write(folder / name, overwrite=False) as file:
            file.write(content)
    return folder / SHEET


def from_sheet(path: Path, names: set[str]) -> Application:
    answers = _read(path)
    if unknown := answers.keys() - names:
        raise ModelprintError(
            f"{path} lists {min(unknown)}, which is not from this fingerprint; check both files"
        )
    if not any(answers.values()):
        raise ModelprintError(f"{path} has no answers; fill in its answer column")

    def ask(name: str, _: bytes) -> Answer:
        if not answers.get(name):
            raise RequestFailedError(f"the sheet has no answer for {name}")
        return parse(answers[name])

    return ask


def _read(path: Path) -> dict[str, str]:
    rows = read_table(path, read_text(path), ["file", "answer"])
    if rows is None:
        raise ModelprintError(
            f"{path} has no 'file' and 'answer' columns; keep its header, and save it as CSV UTF-8"
        )
    answers: dict[str, str] = {}
    for cells in rows:
        name, answer = cells.get("file", "").lower(), cells.get("answer", "")
        answer = "" if answer.lower() in _BLANKS else answer
        if name.endswith((".png", ".wav")) and answers.setdefault(name, answer) != answer:
            raise ModelprintError(f"{path} has two different answers for {name}; keep one")
    return answers
