"""Delimited text as rows of cells, and cells that stay text in a spreadsheet."""

import collections
import csv
import io
from pathlib import Path
from typing import NamedTuple

from fastmeda._core.types import PathLike


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: PathLike) -> str:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    return text


def read_lines(path: PathLike) -> list[Row]:
    """The lines that are not blank, split at white space."""
    return [Row(number, line.split()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells)]


def read_rows(path: PathLike) -> list[Row]:
    """Rows that are not blank, under the delimiter that splits the most lines alike. Empty columns are dropped."""
    text = read_text(path)

    def agreement(rows: list[Row]) -> tuple[int, int]:
        widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    try:
        delimiter = max("\t;,|", key=lambda mark: agreement(_split(text[:65536], mark)))
        rows = _split(text, delimiter)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from error
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    return [Row(row.line, [cell for column, cell in enumerate(row.cells) if column in used]) for row in rows]


def as_text_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = str(value)
    is_formula = text[:1] in tuple("=+-@\t\r") and not text[1:].replace(".", "", 1).isdigit()
    return f"'{text}" if is_formula or text.startswith("=") else text
