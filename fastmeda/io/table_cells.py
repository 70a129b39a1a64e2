"""What a cell means: a number, a mark of a concept, or several tags."""

import collections
import math
import re
from collections.abc import Collection

_NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_QUANTITY = re.compile(rf"[$€£]?({_NUMBER}) ?(%|°?[^\W\d]{{0,3}})")
_MISSING = {"", "?", "-", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MOST_FRACTIONAL_CLASSES = 10
_FEWEST_MEASUREMENTS = 8
LIST_SEPARATORS = "|;,"
WORD_SEPARATORS = "+&/ "  # these also occur inside one name


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def number(cell: str) -> float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell.replace(",", ".")) if re.fullmatch(_NUMBER, cell) else None


def mark(cell: str) -> float:
    """1, 0, -1, NaN for not judged, or infinity for anything else."""
    if is_missing(cell):
        return math.nan
    value = _WORDS.get(cell.casefold(), number(cell))
    is_code = re.fullmatch(r"0\d+", cell)  # such as the classes 00 and 01
    return value if value is not None and value in (1, 0, -1) and not is_code else math.inf


def are_marks(cells: list[str]) -> bool:
    return not any(math.isinf(mark(cell)) for cell in set(cells))


def are_measurements(cells: list[str], may_be_codes: bool) -> bool:
    """Numbers that hardly repeat, or many fractions. Whole numbers pass as classes where they `may_be_codes`."""
    counts = collections.Counter(cell for cell in cells if not is_missing(cell))
    found = [_QUANTITY.fullmatch(cell.replace("\N{MINUS SIGN}", "-")) for cell in counts]
    quantities = [each for each in found if each]
    if len(quantities) < max(len(found), 3) or len({each[2] for each in quantities}) > 1:
        return False
    hardly_repeat = 2 * len(counts) > counts.total()
    if any(float(each[1].replace(",", ".")) % 1 for each in quantities):
        return hardly_repeat or len(counts) > _MOST_FRACTIONAL_CLASSES
    return hardly_repeat and len(counts) >= _FEWEST_MEASUREMENTS and not may_be_codes


def is_list(cell: str) -> bool:
    """As pandas and JSON write one."""
    return bool(re.fullmatch(r"\[(|['\"].*['\"]|[\d, ]+)\]", cell))


def split_tags(cell: str, separator: str) -> list[str]:
    if is_list(cell):
        tags = [part.strip(" '\"") for part in cell[1:-1].split(separator)]
    else:
        tags = [part.strip() for part in cell.split(separator)]
    return [tag for tag in tags if tag]


def recombined_share(cells: Collection[str], separator: str) -> float:
    """Of the cells with several parts, the share whose parts all occur elsewhere, and not as levels of a hierarchy.

    Tags recombine. The parts of `tench, Tinca tinca` do not, and those of `animal|cat` keep their places.
    """
    lists = {tuple(split_tags(cell, separator)) for cell in cells}
    uses = collections.Counter(tag for tags in lists for tag in set(tags))
    first = {tags[0] for tags in lists if tags}
    compound = [tags for tags in lists if len(tags) > 1]
    recombined = [tags for tags in compound if all(uses[tag] > 1 for tag in tags) and first.intersection(tags[1:])]
    return len(recombined) / max(len(compound), 1)
