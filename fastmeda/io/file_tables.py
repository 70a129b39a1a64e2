"""A table with a row for each file: where its header, its body and its paths are."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fastmeda._core.types import PathLike
from fastmeda.io.folders import INPUT_SUFFIXES, VIDEO_SUFFIXES, suffix
from fastmeda.io.table_paths import FileFinder, has_input_suffix
from fastmeda.io.tables import Row, plain, read_rows, read_text

_PATH_HEADINGS = {"path", "file", "filename", "filepath", "image", "imagepath"}
_ID_HEADINGS = _PATH_HEADINGS | {"id", "name", "imageid", "imagename", "fileid", "img", "imgid"}
_LOOKS_LIKE_A_PATH = re.compile(r"\S*(\.[A-Za-z]\w{1,3}|[/\\]\S+)")
_TRIED_ROWS = 200


class FileTable(NamedTuple):
    source: PathLike
    header: list[str]  # empty if there is none
    body: list[Row]
    path_column: int
    paths: list[str]  # on this machine

    @property
    def width(self) -> int:
        return len(self.body[0].cells)

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.body]

    def heading(self, column: int) -> str:
        return plain(self.header[column]) if self.header else ""

    def title(self, column: int) -> str:
        """The column as an option names it."""
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.body[row].line}: {problem}")


def read_file_table(source: PathLike, root: PathLike | None) -> FileTable:
    if suffix(source) in VIDEO_SUFFIXES:
        raise ValueError(f"{source} is a video, not a folder or a table; `fastmeda rank` scores its shots")
    if suffix(source) in INPUT_SUFFIXES:
        raise ValueError(f"{source} is a single file; give a folder of class folders, or a table of paths and labels")
    if suffix(source) in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{source} is a workbook; save it as CSV UTF-8")
    rows, finder = _rows(source), FileFinder(source, root)
    first = next((i for i, row in enumerate(rows) if any(map(has_input_suffix, row.cells))), None)
    is_file: Callable[[str], bool]
    if first is None:
        first, column = _first_id(rows, finder)
        header, body = _split_header(rows, first, column, _ID_HEADINGS)
        is_file = bool  # an id whose file is missing is named later, as a path is
    else:
        column = next(i for i, cell in enumerate(rows[first].cells) if has_input_suffix(cell))
        header, body = _split_header(rows, first, column, _PATH_HEADINGS)
        is_file = lambda cell: has_input_suffix(cell) or finder.exists(cell)  # noqa: E731
    width = len(rows[first].cells)
    if header and _PATH_HEADINGS & set(map(plain, header)):
        width = max(width, len(header))
    for row in body:
        if len(row.cells) != width or not is_file(row.cells[column]):
            expected = f"{width} columns with an image or .npy file in column {column + 1}"
            raise ValueError(f"{source}, line {row.line}: expected {expected}, and found {row.cells[:8]}")
    if len(header) != width or sum(map(bool, header)) < min(2, width):
        header = []
    return FileTable(source, header, body, column, finder.locate([row.cells[column] for row in body]))


def _spaced_rows(source: PathLike) -> list[Row]:
    """A path, which may hold spaces, and then cells separated by white space."""
    ending = "|".join(map(re.escape, INPUT_SUFFIXES))
    pattern = re.compile(rf"\s*(.*(?:{ending}))(\s.*)?", re.IGNORECASE)
    rows = []
    for number, line in enumerate(read_text(source).split("\n"), 1):
        if found := pattern.fullmatch(line):
            rows.append(Row(number, [found[1], *(found[2] or "").split()]))
        elif line.strip():
            rows.append(Row(number, line.split()))
    return rows


def _rows(source: PathLike) -> list[Row]:
    """Split at a delimiter or at white space, whichever shows more file names."""

    def file_count(rows: list[Row]) -> int:
        return sum(any(map(has_input_suffix, row.cells)) for row in rows)

    delimited, spaced = read_rows(source, has_input_suffix), _spaced_rows(source)
    lead = file_count(delimited) - file_count(spaced)
    if lead > 0 or (lead == 0 and all(len(row.cells) > 1 for row in delimited[-2:])):
        return delimited
    return spaced


def _first_id(rows: list[Row], finder: FileFinder) -> tuple[int, int]:
    """The row and column of the first id, in the column that names the most files. Row numbers may name some too."""
    files: dict[int, dict[str, int]] = {}
    for place, row in enumerate(rows[:_TRIED_ROWS]):
        for column, cell in enumerate(row.cells):
            if cell and finder.exists(cell):
                files.setdefault(column, {}).setdefault(cell, place)
    if not files:
        raise ValueError(
            f"{finder.table} names no image or .npy file; if it has ids without a suffix, give their folder as --root"
        )
    above = rows[: min(min(places.values()) for places in files.values())]
    headed = {column for row in above for column, cell in enumerate(row.cells) if plain(cell) in _ID_HEADINGS}
    column = max(sorted(files), key=lambda column: (column in headed, len(files[column])))
    return min(files[column].values()), column


def _split_header(rows: list[Row], first: int, column: int, headings: set[str]) -> tuple[list[str], list[Row]]:
    """Above the first file may stand titles and a header. A row of mistyped data there belongs to the body."""
    width = len(rows[first].cells)
    for place, row in enumerate(rows[:first]):
        if len(row.cells) != width or not row.cells[column] or not all(row.cells[1:]):
            continue
        if plain(row.cells[column]) in headings:
            return row.cells, rows[place + 1 :]
        if _LOOKS_LIKE_A_PATH.fullmatch(row.cells[column]) or _is_numbered_like(
            row.cells[column], rows[first].cells[column]
        ):
            return rows[place - 1].cells if place else [], rows[place:]
    return rows[first - 1].cells if first else [], rows[first:]


def _is_numbered_like(cell: str, other: str) -> bool:
    return re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", other)
