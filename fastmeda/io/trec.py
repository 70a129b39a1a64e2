"""TREC runs and judgements."""

import re
from collections.abc import Callable
from typing import TypeVar

from fastmeda._core.types import PathLike
from fastmeda.io.tables import read_lines

T = TypeVar("T")


def trec_name(name: str) -> str:
    """Fields are separated by white space, so any in a name becomes an underscore."""
    return re.sub(r"\s", "_", name)


def _read(path: PathLike, layout: str, field: str, parse: Callable[[str], T]) -> dict[str, dict[str, T]]:
    names, topics = layout.split(), dict[str, dict[str, T]]()
    for line, cells in read_lines(path):
        try:
            row = dict(zip(names, cells, strict=True))
            value = parse(row[field])
        except ValueError:
            raise ValueError(f"{path}, line {line}: expected '{layout}', and found '{' '.join(cells)}'") from None
        if topics.setdefault(row["topic"], {}).setdefault(row["doc"], value) != value:
            raise ValueError(f"{path}, line {line}: {row['doc']} has two values for topic {row['topic']}")
    return topics


def read_run(path: PathLike) -> dict[str, dict[str, float]]:
    """{topic: {document: score}}"""
    return _read(path, "topic Q0 doc rank score tag", "score", float)


def read_judgements(path: PathLike) -> dict[str, dict[str, int]]:
    """{topic: {document: relevance}}, where -1 means pooled but not judged."""
    return _read(path, "topic iter doc rel", "rel", int)
