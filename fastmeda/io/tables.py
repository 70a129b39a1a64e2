"""Delimited text as rows of cells, and cells that stay text in a spreadsheet."""

import collections
import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fastmeda._core.types import PathLike


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: PathLike, errors: str = "strict") -> str:
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    return text


def read_lines(path: PathLike, errors: str = "strict") -> list[Row]:
    """The lines that are not blank, split at white space."""
    lines = enumerate(read_text(path, errors).split("\n"), 1)
    return [Row(number, line.split()) for number, line in lines if line.strip()]


def plain(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[Row, list[str]]]:
    """Each row that is not blank, with the lines that it came from."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            row = Row(start + 1, [cell.strip() for cell in cells])
            if any(row.cells):
                yield row, lines[start : reader.line_num]
            start = reader.line_num
    except csv.Error as error:
        raise csv.Error(f"line {start + 1}: {error}; is a quote not closed?") from error


def _check_quotes(row: Row, lines: list[str], delimiter: str) -> None:
    """A stray quote swallows the rows below it, so a cell with a line break must be quoted by the book."""
    unpadded = [re.sub(r'" +', '"', line) for line in lines]
    try:
        list(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise csv.Error(f"line {row.line}: a quote is opened and not closed") from None


def read_rows(path: PathLike, is_expected: Callable[[str], bool] = bool) -> list[Row]:
    """Rows that are not blank, under the delimiter that splits the most lines alike. Empty columns are dropped.

    A tie goes to the delimiter that leaves an expected cell in the most rows.
    """
    text = read_text(path)
    lines = io.StringIO(text).readlines()
    sample = io.StringIO(text[:65536]).readlines()

    def agreement(delimiter: str) -> tuple[int, int, int]:
        split = [row.cells for row, _ in _records(sample, delimiter) if len(row.cells) > 1]
        expected = sum(any(map(is_expected, cells)) for cells in split)
        widths = collections.Counter(map(len, split))
        return max(((count, expected, width) for width, count in widths.items()), default=(0, 0, 0))

    rows = []
    try:
        delimiter = max("\t;,|", key=agreement)
        for row, source in _records(lines, delimiter):
            if len(source) > 1 or row.line == len(lines):
                _check_quotes(row, source, delimiter)
            rows.append(row)
    except csv.Error as error:
        raise ValueError(f"{path}, {error}") from error
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    return [Row(row.line, [cell for column, cell in enumerate(row.cells) if column in used]) for row in rows]


def as_text_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = str(value)
    is_formula = text[:1] in tuple("=+-@\t\r") and not text[1:].replace(".", "", 1).isdigit()
    return f"'{text}" if is_formula or text.startswith("=") else text
