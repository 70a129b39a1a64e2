"""Which of a table's columns hold the labels, the groups and the weights."""

import re
from typing import NamedTuple

from fastmeda._core.progress import log
from fastmeda.io.file_tables import FileTable
from fastmeda.io.names import split_names
from fastmeda.io.table_cells import are_marks, number
from fastmeda.io.tables import plain

CLASS_HEADINGS = {"label", "class", "category", "classname"}
TAG_HEADINGS = {"tags", "labels", "keywords", "concepts", "classes", "categories"}
_SPLIT_FLAG = re.compile(r"(is|in|for)(train(ing)?|test(ing)?|val(id|idation)?|holdout)(set)?")
# These may be concepts, as a split or a fold is a defect, so they are passed over only if they hold more than marks.
_BOOKKEEPING = re.compile(
    r"id|index|imageid|unnamed\d+|split|k?fold|width|height|[xy](\d|min|max)?|(note|remark|comment)s?"
)


class Columns(NamedTuple):
    others: list[int]  # those that may hold labels
    label: int | None  # if the user chose it
    group: int | None
    weight: int | None


def assign_columns(
    table: FileTable, label: str | int | None, group: str | int | None, weight: str | int | None
) -> Columns:
    asked = {"--label-column": label, "--group-column": group, "--weight-column": weight}
    label_at, group_at, weight_at = (_find(table, name, option) for option, name in asked.items())
    if label is not None and label_at is None:
        raise ValueError(f"--label-column takes one of the columns of {table.source}, not {label!r}")
    # A column with no name under a header is a row number, as pandas and R write.
    named = [i for i in range(table.width) if not table.header or table.header[i]]
    free = [i for i in named if i not in (table.path_column, label_at, group_at, weight_at)]
    if label_at is None and len(free) == 1:
        return Columns(free, None, group_at, weight_at)
    groups = [i for i in free if table.heading(i) == "group"]
    weights = [i for i in free if table.heading(i) in ("weight", "sampleweight")]
    if group is None and groups:
        group_at = groups[0]
    if weight is None and weights:
        weight_at = max(weights, key=lambda i: table.heading(i) == "sampleweight")
        if all(number(cell) is None for cell in table.cells(weight_at)):
            log.warning("%s: %r holds no numbers, so it gives no weights", table.source, table.title(weight_at))
            weight_at = None
    others = [i for i in free if i not in groups + weights]
    if free and not others and label_at is None:
        raise which_label(table, free)
    return Columns(others, label_at, group_at, weight_at)


def _find(table: FileTable, name: str | int | None, option: str) -> int | None:
    if name is None:
        return None
    if isinstance(name, str):
        found = [i for i, heading in enumerate(table.header) if heading == name]
        found = found or [i for i in range(table.width) if plain(name) and table.heading(i) == plain(name)]
        if len(found) > 1:
            raise ValueError(f"{table.source} has several columns headed {name!r}; give {option} a column's number")
        if found:
            return found[0]
        if name.casefold() in ("none", ""):
            return None
    if str(name).isdecimal() and 1 <= int(name) <= table.width:
        return int(name) - 1
    titles = ", ".join(map(table.title, range(table.width)))
    raise ValueError(f"{table.source} has no column {name!r} for {option}; its columns are {titles}")


def which_label(table: FileTable, columns: list[int]) -> ValueError:
    titles = ", ".join(map(table.title, columns))
    return ValueError(f"{table.source} does not say which column is the label ({titles}); choose with --label-column")


def label_columns(table: FileTable, others: list[int]) -> tuple[list[int], bool]:
    """The columns that hold the labels, and whether each is a concept."""
    candidates = [i for i in others if not _says_split(table, i)]
    if not candidates:
        raise ValueError(
            f"{table.source}: {table.title(others[0])!r} marks the parts of a split, not classes; add a column of "
            "labels, or choose this one with --label-column"
        )
    headed = _headed_as_labels(table, candidates)
    if len(others) > 1:
        candidates = [i for i in candidates if i in headed or not _is_bookkeeping(table, i)]
    if not candidates:
        raise which_label(table, others)
    only_marks = bool(table.header) and all(are_marks(table.cells(i)) for i in candidates)
    # `target` may be one concept among others; `label` and `class` never are.
    if only_marks and candidates != headed and not any(table.heading(i) in CLASS_HEADINGS for i in headed):
        return candidates, True
    if not headed:
        return candidates, len(candidates) > 1
    first, *rest = headed
    if table.heading(first) != "label" and not all(_agree(table, first, other) for other in rest):
        raise which_label(table, headed)
    return [first], False


def _headed_as_labels(table: FileTable, columns: list[int]) -> list[int]:
    is_coordinate = any(table.heading(i) == "x" for i in columns)
    for headings in (CLASS_HEADINGS | {"target"}, TAG_HEADINGS, set() if is_coordinate else {"y"}):
        if found := [i for i in columns if table.heading(i) in headings]:
            return found
    return []


def _says_split(table: FileTable, column: int) -> bool:
    if table.heading(column) in CLASS_HEADINGS:
        return False
    return bool(_SPLIT_FLAG.fullmatch(table.heading(column)) or split_names(table.cells(column)))


def _is_bookkeeping(table: FileTable, column: int) -> bool:
    return bool(_BOOKKEEPING.fullmatch(table.heading(column))) and not are_marks(table.cells(column))


def _agree(table: FileTable, one: int, other: int) -> bool:
    """As a class's number and its name do."""
    first, second = table.cells(one), table.cells(other)
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))
