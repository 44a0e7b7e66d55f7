"""Read a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from modelprint.errors import ModelprintError, first_line

MAX_BYTES = 8 << 20


def read_text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ModelprintError(f"{path} is missing, or over {MAX_BYTES >> 20} MiB; check the path")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelprintError(f"{path} could not be read ({first_line(error)}); save it as UTF-8") from error
    if "\0" in text:
        raise ModelprintError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text


def read_table(path: Path, text: str, columns: Sequence[str]) -> list[dict[str, str]] | None:
    """The rows below the header that has these columns; None if there is no such header."""
    named = re.compile(rf"\b{columns[0]}\b", re.IGNORECASE)
    for start, line in enumerate(lines := io.StringIO(text).readlines()):
        for delimiter in ",;\t|" if named.search(line) else "":
            titles = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if set(columns) <= set(titles):
                rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
                try:
                    return [dict(zip(titles, map(str.strip, row), strict=False)) for row in rows]
                except csv.Error as error:
                    raise ModelprintError(
                        f"{path} could not be read ({error}); save it as CSV UTF-8"
                    ) from error
    return None
