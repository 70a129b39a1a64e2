"""Tables of files and their labels, as people and spreadsheets write them."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np

from fastmeda._core.types import Array, PathLike
from fastmeda.io.folders import INPUT_SUFFIXES, suffix
from fastmeda.io.tables import Row, read_lines, read_rows, read_text

_PATH_HEADERS = {"path", "file", "filename", "filepath", "image", "imagepath"}
_LABEL_HEADERS = {"label", "class", "category", "target", "classname", "y"}
_MARKS = {"yes": 1, "true": 1, "no": 0, "false": 0, "": math.nan, "?": math.nan, "na": math.nan, "nan": math.nan}


class _Layout(NamedTuple):
    header: list[str]  # empty if there is none
    body: list[Row]
    path_column: int


def class_names(names: list[str]) -> Array:
    return np.array([unicodedata.normalize("NFC", name) for name in names])


def read_label_table(
    table: PathLike, concept_file: PathLike | None
) -> tuple[list[str], Array | None, list[str] | None]:
    """Paths as written, labels and concept names."""
    header, body, column = _find_layout(table, _rows(table))
    paths = [row.cells[column] for row in body]
    # A column with no name under a header is a row number, as pandas and R write.
    others = [i for i in range(len(body[0].cells)) if i != column and (not header or header[i])]
    if not others:
        folders = [re.split(r"[/\\]", path)[-2:-1] for path in paths]
        return paths, class_names([name for (name,) in folders]) if all(folders) else None, None
    named = [i for i in others if header and _plain(header[i]) in _LABEL_HEADERS]
    are_concepts = header and all(_only_marks(body, i) for i in others) and others != named
    if concept_file is not None:
        names = _read_concept_names(concept_file, len(others))
    elif not are_concepts and (named or len(others) == 1):
        return paths, _single_labels(table, body, column, (named or others)[0]), None
    elif header:
        names = [header[i] for i in others]
    else:
        raise ValueError(f"{table} has {len(others)} label columns and no header; name them with a concepts file")
    if len(set(names)) < len(names):
        raise ValueError(f"{table} names a concept twice")
    return paths, _concept_matrix(table, body, others, names), class_names(names).tolist()


def _is_input(cell: str) -> bool:
    return suffix(cell) in INPUT_SUFFIXES


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _spaced_rows(table: PathLike) -> list[Row]:
    """A path, which may hold spaces, and then cells separated by white space."""
    ending = "|".join(map(re.escape, INPUT_SUFFIXES))
    lines = enumerate(read_text(table).split("\n"), 1)
    found = ((number, re.fullmatch(rf"\s*(.*(?:{ending}))(\s.*)?", line, re.I), line) for number, line in lines)
    return [Row(n, [m[1], *(m[2] or "").split()] if m else line.split()) for n, m, line in found if line.strip()]


def _rows(table: PathLike) -> list[Row]:
    """Split at a delimiter or at white space, whichever shows more file names."""
    delimited, spaced = read_rows(table), _spaced_rows(table)
    lead = sum(sign * any(map(_is_input, row.cells)) for sign, rows in ((1, delimited), (-1, spaced)) for row in rows)
    return delimited if lead > 0 or (lead == 0 and all(len(row.cells) > 1 for row in delimited[-2:])) else spaced


def _find_layout(table: PathLike, rows: list[Row]) -> _Layout:
    """The body starts at the first file name. Above it may stand titles and a header, but no mistyped data."""
    first = next((i for i, row in enumerate(rows) if any(map(_is_input, row.cells))), None)
    if first is None:
        raise ValueError(f"{table} names no image or .npy file")
    above, body, width = rows[:first], rows[first:], len(rows[first].cells)
    column = next(i for i, cell in enumerate(body[0].cells) if _is_input(cell))
    header = above[-1].cells if above else []
    for place, row in enumerate(above):
        name, is_full = "".join(row.cells[column : column + 1]), len(row.cells) == width and all(row.cells)
        if is_full and _plain(name) in _PATH_HEADERS:
            header, body = row.cells, rows[place + 1 :]
            break
        if is_full and re.fullmatch(r"\S*(\.[A-Za-z]\w{1,3}|[/\\]\S+)", name):
            header, body = [], rows[place:]
            break
    if len(header) > width and _PATH_HEADERS & set(map(_plain, header)):
        width = len(header)
    for row in body:
        if len(row.cells) != width or not _is_input(row.cells[column]):
            expected = f"{width} columns with an image or .npy file in column {column + 1}"
            raise ValueError(f"{table}, line {row.line}: expected {expected}, and found {row.cells[:8]}")
    return _Layout(header if len(header) == width and sum(map(bool, header)) >= min(2, width) else [], body, column)


def _only_marks(body: list[Row], column: int) -> bool:
    return not any(math.isinf(_mark(cell)) for cell in {row.cells[column] for row in body})


def _single_labels(table: PathLike, body: list[Row], path_column: int, column: int) -> Array:
    seen: dict[str, str] = {}
    for line, cells in body:
        if not cells[column]:
            raise ValueError(f"{table}, line {line}: the label is empty")
        if seen.setdefault(cells[path_column], cells[column]) != cells[column]:
            raise ValueError(f"{table}, line {line}: {cells[path_column]} has a second label; use a column a concept")
    return class_names([row.cells[column] for row in body])


def _mark(cell: str) -> float:
    """1, 0, -1, NaN for not judged, or infinity for anything else."""
    if re.fullmatch(r"[+-]?[01]([.,]0*)?([eE][+-]?0+)?", cell):
        return float(cell.replace(",", "."))
    return _MARKS.get(cell.casefold(), math.inf)


def _concept_matrix(table: PathLike, body: list[Row], columns: list[int], names: list[str]) -> Array:
    marks = {cell: _mark(cell) for cell in {row.cells[i] for row in body for i in columns}}
    matrix = np.array([[marks[row.cells[i]] for i in columns] for row in body], float)
    wrong = np.isinf(matrix) | ((matrix == -1) & (matrix == 0).any())  # beside 0, -1 has no agreed meaning
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{table}, line {body[row].line}: {body[row].cells[columns[column]]!r} under {names[column]!r} is not "
            "1, 0 or empty (not judged); remove columns that are not concepts, or head a class column 'label'"
        )
    if np.isnan(matrix).any() and not (matrix < 1).any():
        raise ValueError(f"{table} marks no concept as absent: an empty cell means not judged, so write 0 for absent")
    return np.maximum(matrix, 0)


def _read_concept_names(path: PathLike, count: int) -> list[str]:
    """One name a line, which ImageCLEF precedes with its number."""
    lines = [row.cells for row in read_lines(path)]
    numbered = all(len(cells) > 1 and cells[0].isdigit() for cells in lines)
    names = [" ".join(cells[numbered:]) for cells in lines]
    if len(names) != count:
        raise ValueError(f"{path} names {len(names)} concepts, and the table has {count} label columns")
    return names
