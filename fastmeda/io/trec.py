"""TREC runs and judgements."""

import collections
import re
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import quote

from fastmeda._core.types import PathLike
from fastmeda.io.tables import Row, read_lines

T = TypeVar("T")


def trec_names(names: Iterable[str]) -> dict[str, str]:
    """A field for each name. White space becomes `_`, or is percent-encoded where two names would then be one."""
    fields = {name: re.sub(r"\s", "_", name) for name in names}
    uses = collections.Counter(fields.values())
    for name, field in fields.items():
        if field != name and uses[field] > 1:
            field = re.sub(r"\s", lambda space: quote(space[0]), name)
            while field in uses:
                field = field.replace("%", "%25")
            fields[name] = field
            uses[field] = 1
    return fields


def trec_topics(names: Iterable[str]) -> dict[str, str]:
    """A topic starts its line, where `#` would make a comment."""
    escaped = {name: re.sub("^#", "%23", name) for name in names}
    fields = trec_names(escaped.values())
    return {name: fields[each] for name, each in escaped.items()}


def _rows(path: PathLike) -> list[Row]:
    """Without comments. Documents are named after files, whose names need not be UTF-8."""
    return [row for row in read_lines(path, errors="surrogateescape") if not row.cells[0].startswith("#")]


def _by_topic(
    path: PathLike, rows: list[Row], layout: str, field: str, parse: Callable[[str], T]
) -> dict[str, dict[str, T]]:
    names, topics = layout.split(), dict[str, dict[str, T]]()
    for line, cells in rows:
        try:
            row = dict(zip(names, cells, strict=True))
            value = parse(row[field])
        except ValueError:
            raise ValueError(f"{path}, line {line}: expected '{layout}', and found '{' '.join(cells)}'") from None
        if topics.setdefault(row["topic"], {}).setdefault(row["doc"], value) != value:
            raise ValueError(f"{path}, line {line}: {row['doc']} has two values for topic {row['topic']}")
    return topics


def read_run(path: PathLike) -> dict[str, dict[str, float]]:
    """{topic: {document: score}}. Fields after the tag are ignored."""
    rows = [Row(line, cells[:6]) for line, cells in _rows(path)]
    return _by_topic(path, rows, "topic Q0 doc rank score tag", "score", float)


def _judgement_rows(path: PathLike) -> tuple[list[Row], str]:
    rows = []
    for line, cells in _rows(path):
        comment = next((i for i in range(4, len(cells)) if cells[i].startswith("#")), None)
        rows.append(Row(line, cells[:comment]))
    has_strata = bool(rows) and len(rows[0].cells) == 5
    return rows, "topic iter doc stratum rel" if has_strata else "topic iter doc rel"


def read_judgements(path: PathLike) -> dict[str, dict[str, int]]:
    """{topic: {document: relevance}}, where -1 means pooled but not judged."""
    return _by_topic(path, *_judgement_rows(path), "rel", int)


def count_strata(path: PathLike) -> int:
    """How many parts TRECVID's five-column judgements were sampled in."""
    rows, layout = _judgement_rows(path)
    return len({row.cells[3] for row in rows}) if "stratum" in layout else 1
