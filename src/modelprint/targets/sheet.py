"""An application that is used by hand: a folder of files, and a CSV sheet for its answers."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

from modelprint.errors import ModelprintError, first_line
from modelprint.store.files import atomic_write
from modelprint.targets.answers import Answer, Application, RequestFailedError, parse

SHEET = "answers.csv"
MAX_SHEET_BYTES = 8 << 20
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
    if not path.is_file() or path.stat().st_size > MAX_SHEET_BYTES:
        raise ModelprintError(f"{path} is missing, or over {MAX_SHEET_BYTES >> 20} MiB; check the path")
    try:
        text = path.read_text(encoding="utf-8-sig")
        header = re.search(r'^[\s,;|]*"?file"?\s*?([,;\t|])', text, re.IGNORECASE | re.MULTILINE)
        rows = csv.reader(
            io.StringIO(text), delimiter=header[1] if header else ",", skipinitialspace=True, strict=True
        )
        table = [[cell.strip() for cell in row] for row in rows]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ModelprintError(
            f"{path} could not be read ({first_line(error)}); save it as CSV UTF-8"
        ) from error
    titles = ([cell.lower() for cell in row] for row in table)
    start, columns = next(
        ((i, row) for i, row in enumerate(titles) if {"file", "answer"} <= set(row)), (0, [])
    )
    if not columns:
        raise ModelprintError(
            f"{path} has no 'file' and 'answer' columns; keep its header, and save it as CSV UTF-8"
        )
    answers: dict[str, str] = {}
    for row in table[start + 1 :]:
        cells = dict(zip(columns, row, strict=False))
        name, answer = cells.get("file", "").lower(), cells.get("answer", "")
        answer = "" if answer.lower() in _BLANKS else answer
        if name.endswith((".png", ".wav")) and answers.setdefault(name, answer) != answer:
            raise ModelprintError(f"{path} has two different answers for {name}; keep one")
    return answers
