"""Labelled files: class folders, label tables, concept tables and split lists."""

import dataclasses
import math
import os
import re
import unicodedata
from typing import Any

import numpy as np

from fastmeda._core.checks import Array
from fastmeda._core.files import PathLike
from fastmeda.io.arrays import is_descriptor_file
from fastmeda.io.folders import INPUT_SUFFIXES, find_files, suffix
from fastmeda.io.tables import Row, read_lines, read_rows, read_text

_PATH_HEADERS = {"path", "file", "filename", "filepath", "image", "imagepath"}
_LABEL_HEADERS = {"label", "class", "category", "target", "classname", "y"}
_MARKS = {"yes": 1, "true": 1, "no": 0, "false": 0, "": math.nan, "?": math.nan, "na": math.nan, "nan": math.nan}


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`labels` is a vector of class names, a matrix with a column for each of `concepts`, or None.

    In a matrix, 1 means present, 0 absent, and NaN not judged.
    """

    paths: list[str]
    labels: Array | None = None
    concepts: list[str] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: Any) -> "Dataset":
        rows = np.arange(len(self))[rows]
        return Dataset([self.paths[i] for i in rows], None if self.labels is None else self.labels[rows], self.concepts)

    @property
    def holds_descriptors(self) -> bool:
        kinds = {is_descriptor_file(path): path for path in self.paths}
        if len(kinds) > 1:
            raise ValueError(f"the data mixes images ({kinds[False]}) with descriptor files ({kinds[True]})")
        return True in kinds


def read_dataset(source: PathLike, *, root: PathLike | None = None, concepts: PathLike | None = None) -> Dataset:
    """A folder of class folders, a label table, a split list, or a concept table.

    root:     the folder that a table's paths are relative to; by default the table's own
    concepts: the file that names the columns of a concept table with no header, one a line
    """
    if os.path.isdir(source):
        return _read_folder(source)
    found = _read_table(source, concepts)
    base = os.path.dirname(source) if root is None else root
    return dataclasses.replace(found, paths=[_locate(base, path) for path in found.paths])


def _locate(base: PathLike, path: str) -> str:
    """Tables made on Windows use backslashes, and those made on macOS may spell accents differently."""
    path = path.replace("\\", "/")
    spellings = [path] if path.isascii() else [path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))]
    found = [os.path.join(base, spelling) for spelling in spellings]
    return found[0] if len(found) == 1 else next(filter(os.path.exists, found), found[0])


def _class_names(names: list[str]) -> Array:
    return np.array([unicodedata.normalize("NFC", name) for name in names])


def _read_folder(folder: PathLike) -> Dataset:
    paths = list(find_files(folder))
    if not paths:
        raise ValueError(f"{folder} holds no images or .npy files")
    start = len(os.path.join(folder, ""))
    classes = [path[start:].partition(os.sep) for path in paths]
    loose = [path for path, (_, separator, _) in zip(paths, classes, strict=True) if not separator]
    return Dataset(paths, None if loose else _class_names([name for name, *_ in classes]))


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


def _read_table(table: PathLike, concept_file: PathLike | None) -> Dataset:
    def naming_files(rows: list[Row]) -> int:
        return sum(any(map(_is_input, row.cells)) for row in rows)

    delimited, spaced = read_rows(table), _spaced_rows(table)
    is_delimited = naming_files(delimited) >= naming_files(spaced) and all(len(row.cells) > 1 for row in delimited[-2:])
    rows = delimited if is_delimited or naming_files(delimited) > naming_files(spaced) else spaced
    first = next((i for i, row in enumerate(rows) if any(map(_is_input, row.cells)) and _is_data(row, rows)), None)
    if first is None:
        raise ValueError(f"{table} names no image or .npy file")
    body, width = rows[first:], max(len(row.cells) for row in rows[first : first + 1] + rows[max(first - 1, 0) : first])
    column = next(i for i, cell in enumerate(body[0].cells) if _is_input(cell))
    header = rows[first - 1].cells if first else []
    if len(body[0].cells) == 1 and not _PATH_HEADERS & set(map(_plain, header)):
        header, width = [], 1
    header = header if len(header) == width and sum(map(bool, header)) >= min(2, width) else []
    if header and re.search(r"[/\\]", header[column]):
        raise ValueError(f"{table}, line {rows[first - 1].line}: {header[column]!r} is not an image or .npy file")
    for row in body:
        if len(row.cells) != width or not _is_input(row.cells[column]):
            expected = f"{width} columns with a file name in column {column + 1}"
            raise ValueError(f"{table}, line {row.line}: expected {expected}, and found {row.cells[:8]}")
    paths = [row.cells[column] for row in body]
    # A column with no name under a header is a row number, as pandas and R write.
    others = [i for i in range(width) if i != column and (not header or header[i])]
    if not others:
        folders = [re.split(r"[/\\]", path)[-2:-1] for path in paths]
        return Dataset(paths, _class_names([name for (name,) in folders]) if all(folders) else None)
    if concept_file is not None:
        names = _read_concept_names(concept_file, len(others))
    else:
        named = [i for i in others if header and _plain(header[i]) in _LABEL_HEADERS]
        if named or (len(others) == 1 and not (header and _only_marks(body, others[0]))):
            return Dataset(paths, _single_labels(table, body, (named or others)[0]))
        if not header:
            raise ValueError(f"{table} has {len(others)} label columns and no header; name them with a concepts file")
        names = [header[i] for i in others]
    if len(set(names)) < len(names):
        raise ValueError(f"{table} names a concept twice")
    return Dataset(paths, _concept_matrix(table, body, others, names), _class_names(names).tolist())


def _is_data(row: Row, rows: list[Row]) -> bool:
    """A title may mention a file; it then fills fewer cells than the table has."""
    return row is not rows[0] or len(row.cells) >= len(rows[-1].cells) or len(rows) < 3


def _only_marks(body: list[Row], column: int) -> bool:
    return all(mark in (0, 1) or math.isnan(mark) for mark in (_mark(row.cells[column]) for row in body))


def _single_labels(table: PathLike, body: list[Row], column: int) -> Array:
    for row in body:
        if not row.cells[column]:
            raise ValueError(f"{table}, line {row.line}: the label is empty")
    return _class_names([row.cells[column] for row in body])


def _mark(cell: str) -> float:
    """1, 0, -1, NaN for not judged, or infinity for anything else."""
    if re.fullmatch(r"[+-]?[01]([.,]0*)?", cell):
        return float(cell.replace(",", "."))
    return _MARKS.get(cell.casefold(), math.inf)


def _concept_matrix(table: PathLike, body: list[Row], columns: list[int], names: list[str]) -> Array:
    marks = {cell: _mark(cell) for cell in {row.cells[i] for row in body for i in columns}}
    matrix = np.array([[marks[row.cells[i]] for i in columns] for row in body], float)
    wrong = np.isinf(matrix) | ((matrix == -1) & (matrix == 0).any())  # beside 0, -1 has no agreed meaning
    for row, column in np.argwhere(wrong)[:1]:
        raise ValueError(
            f"{table}, line {body[row].line}: {body[row].cells[columns[column]]!r} under {names[column]!r} is not "
            "1, 0 or empty (not judged); for one class an image, head its column 'label'"
        )
    return np.maximum(matrix, 0)


def _read_concept_names(path: PathLike, count: int) -> list[str]:
    """One name a line, which ImageCLEF precedes with its number."""
    lines = [row.cells for row in read_lines(path)]
    numbered = all(len(cells) > 1 and cells[0].isdigit() for cells in lines)
    names = [" ".join(cells[numbered:]) for cells in lines]
    if len(names) != count:
        raise ValueError(f"{path} names {len(names)} concepts, and the table has {count} label columns")
    return names
