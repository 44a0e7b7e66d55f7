"""An application that is used by hand: a folder of files, and a CSV sheet for its answers."""

from collections.abc import Collection, Mapping
from pathlib import Path

from modelprint.errors import ModelprintError
from modelprint.store.files import atomic_write
from modelprint.targets.tables import read_table, read_text

SHEET = "answers.csv"
_BLANKS = {"", "n/a", "#n/a", "-", "?"}


def check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ModelprintError(f"{folder} already exists and is not an empty folder; choose another")


def export(files: Mapping[str, bytes], folder: Path) -> Path:
    """Write the files, and a sheet that lists them in the same order. Returns the sheet's path."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    sheet = "".join(f"{row}\r\n" for row in ["file,answer", *(f"{name}," for name in files)])
    # The mark makes spreadsheets read, and so save, the sheet as UTF-8.
    for name, content in {**files, SHEET: sheet.encode("utf-8-sig")}.items():
        with atomic_write(folder / name, overwrite=False) as file:
            file.write(content)
    return folder / SHEET


def read_sheet(path: Path, names: Collection[str]) -> dict[str, str]:
    """Each listed file's answer, which may be empty."""
    answers = _read(path)
    if unknown := answers.keys() - set(names):
        raise ModelprintError(
            f"{path} lists {min(unknown)}, which is not from this fingerprint; check both files"
        )
    if not any(answers.values()):
        raise ModelprintError(f"{path} has no answers; fill in its answer column")
    return answers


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
