"""The labels, groups and weights in a table of files, as people and spreadsheets write them."""

import math
import re

import numpy as np

from fastmeda._core.progress import log
from fastmeda._core.types import Array, PathLike
from fastmeda.io import table_cells
from fastmeda.io.file_tables import FileTable
from fastmeda.io.names import as_seen, class_names, split_names
from fastmeda.io.table_columns import CLASS_HEADINGS, TAG_HEADINGS, Columns, label_columns
from fastmeda.io.tables import read_lines

Labels = tuple[Array | None, list[str] | None]  # a vector and None, or a matrix and its concepts


def read_labels(table: FileTable, columns: Columns, concept_file: PathLike | None, separator: str | None) -> Labels:
    if columns.label is not None:
        if concept_file is not None:
            raise ValueError("give --label-column or --concepts, not both")
        return _one_column(table, columns.label, separator, is_chosen=True)
    if not columns.others:
        return _folder_labels(table), None
    if concept_file is not None:
        return _concept_columns(table, columns.others, _read_concept_names(concept_file, len(columns.others)))
    found, are_concepts = label_columns(table, columns.others)
    if not are_concepts:
        return _one_column(table, found[0], separator, is_chosen=False)
    if not table.header:
        raise ValueError(
            f"{table.source} has {len(found)} label columns and no header; name them with a concepts file "
            "(--concepts), or give the number of one as --label-column"
        )
    return _concept_columns(table, found, [table.header[i] for i in found])


def read_groups(table: FileTable, columns: Columns) -> Array | None:
    """A row with no group is a group of its own, named after its file."""
    if columns.group is None:
        return None
    pairs = zip(table.cells(columns.group), table.paths, strict=True)
    return class_names([path if table_cells.is_missing(group) else group for group, path in pairs])


def read_weights(table: FileTable, columns: Columns) -> Array | None:
    if columns.weight is None:
        return None
    weights = []
    for row, cell in enumerate(table.cells(columns.weight)):
        weight = table_cells.number(cell or "1")
        if weight is None or not 0 <= weight < math.inf:
            raise table.error(
                row,
                f"{cell!r} under {table.title(columns.weight)!r} is not a weight, which is a number from 0 up; "
                "--weight-column none leaves the column out",
            )
        weights.append(weight)
    return np.array(weights)


def _folder_labels(table: FileTable) -> Array | None:
    folders = [re.split(r"[/\\]", path)[-2:-1] for path in table.cells(table.path_column)]
    if not all(folders):
        return None
    names = [name for (name,) in folders]
    if splits := split_names(names):
        raise ValueError(
            f"{table.source} has no labels, and its folders ({', '.join(splits)}) are parts of a split, not classes; "
            "add a column headed 'label'"
        )
    return class_names(names)


def _one_column(table: FileTable, column: int, separator: str | None, is_chosen: bool) -> Labels:
    cells, heading = list(map(as_seen, table.cells(column))), table.heading(column)
    for row, cell in enumerate(cells):
        if "\n" in cell:
            raise table.error(row, "the label runs over several lines; check its quotes")
    if separator is None:
        separator = _tag_separator(table, column, set(cells), is_chosen)
    if separator not in ("none", ""):
        return _tags(table, cells, separator)
    if not is_chosen and table_cells.are_measurements(cells, may_be_codes=not heading or heading in CLASS_HEADINGS):
        title = table.title(column)
        raise ValueError(
            f"{table.source}: column {title!r} holds measurements, not classes ({len(set(cells))} different numbers in "
            f"{len(cells)} rows); sort them into classes, or take each as a class with --label-column {title!r}"
        )
    return _single_labels(table, cells), None


def _tag_separator(table: FileTable, column: int, cells: set[str], is_chosen: bool) -> str:
    """What separates the column's tags, or "none" if each cell is one class."""
    is_plural = table.heading(column) in TAG_HEADINGS
    if all(map(table_cells.is_list, cells)):
        return ","
    if all(table_cells.number(cell) is not None for cell in cells) and table.heading(column) != "tags":
        return "none"  # their commas are decimal
    for separator in table_cells.LIST_SEPARATORS:
        is_announced = table.heading(column) == "tags" or (is_plural and separator != ",")
        if is_announced and any(separator in cell for cell in cells):
            return separator
        if table_cells.recombined_share(cells, separator) > 0.1:
            return separator
    for separator in table_cells.WORD_SEPARATORS:
        if table_cells.recombined_share(cells, separator) < 0.5:
            continue
        if is_plural:
            return separator
        if not is_chosen:
            example = min(cell for cell in cells if separator in cell)
            raise ValueError(
                f"{table.source}: {example!r} may be one class or several tags; "
                f"say which with --tag-separator none or --tag-separator {separator!r}"
            )
    return "|" if table.heading(column) == "tags" and "" in cells else "none"


def _tags(table: FileTable, cells: list[str], separator: str) -> Labels:
    """A tag that a row does not list is absent, unless the cell says that the row was not judged."""
    unjudged = [table_cells.is_missing(cell) and cell not in ("", "-", "–", "—") for cell in cells]
    lists = [[] if table_cells.is_missing(cell) else table_cells.split_tags(cell, separator) for cell in cells]
    names = sorted({tag for tags in lists for tag in tags})
    if not names:
        raise ValueError(f"{table.source} lists no tags")
    place = {name: column for column, name in enumerate(names)}
    matrix = np.zeros((len(cells), len(names)))
    for row, tags in enumerate(lists):
        matrix[row, [place[tag] for tag in tags]] = 1
    matrix[unjudged] = np.nan
    return matrix, names


def _single_labels(table: FileTable, cells: list[str]) -> Array:
    labels = class_names(cells)
    seen: dict[str, str] = {}
    for row, (path, label) in enumerate(zip(table.cells(table.path_column), labels.tolist(), strict=True)):
        if not label:
            raise table.error(row, "the label is empty")
        if seen.setdefault(path, label) != label:
            raise table.error(row, f"{path} has a second label; use a column a concept, or one cell such as sea|sky")
    spellings: dict[str, str] = {}
    for label in sorted(set(seen.values())):
        other = spellings.setdefault(label.casefold(), label)
        if other != label and len(label) > 1:
            log.warning("%s: %r and %r differ only in case, and are two classes", table.source, other, label)
    return labels


def _concept_columns(table: FileTable, columns: list[int], names: list[str]) -> Labels:
    names = class_names(names).tolist()
    if len(set(names)) < len(names):
        raise ValueError(f"{table.source} names a concept twice")
    marks = {cell: table_cells.mark(cell) for cell in {row.cells[i] for row in table.body for i in columns}}
    matrix = np.array([[marks[row.cells[i]] for i in columns] for row in table.body], float)
    wrong = np.isinf(matrix) | ((matrix == -1) & (matrix == 0).any())  # beside 0, -1 has no agreed meaning
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise table.error(
            row,
            f"{table.body[row].cells[columns[column]]!r} under {names[column]!r} is not 1, 0 or empty (not judged); "
            "remove columns that are not concepts, or choose a column of classes with --label-column",
        )
    if np.isnan(matrix).any() and not (matrix < 1).any():
        raise ValueError(
            f"{table.source} marks no concept as absent: an empty cell means not judged, so write 0 for absent"
        )
    return np.maximum(matrix, 0), names


def _read_concept_names(path: PathLike, count: int) -> list[str]:
    """One name a line, which ImageCLEF precedes with its number."""
    lines = [row.cells for row in read_lines(path)]
    numbered = all(len(cells) > 1 and cells[0].isdigit() for cells in lines)
    names = [" ".join(cells[numbered:]) for cells in lines]
    if len(names) != count:
        raise ValueError(f"{path} names {len(names)} concepts, and the table has {count} label columns")
    return names
