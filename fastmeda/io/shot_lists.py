"""Lists of shot boundaries."""

import math
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from fastmeda._core.types import PathLike
from fastmeda.io.folders import VIDEO_SUFFIXES, suffix
from fastmeda.io.tables import Row, plain, read_lines, read_rows

Span = tuple[float, float]

_TIME = re.compile(r"(\d+:){0,2}(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
_UNIT = r"(?:time(?:code|stamp)?|tc)?(?:in)?(?P<unit>s|secs?|seconds|hh?mmss|ms|msec|milliseconds|frames?)?"
_START = re.compile(rf"(?:shot|scene|time|t)?(?:start|begin|from|in|onset){_UNIT}")
_END = re.compile(rf"(?:shot|scene|time|t)?(?:end|stop|finish|to|out|offset){_UNIT}")
_LENGTH = re.compile(rf"(?:shot|scene)?(?:duration|length){_UNIT}")
_VIDEO = re.compile(r"(video|movie|film|file)(id|name|file|path|filename)?|path")
_SHOT_NUMBER = re.compile(r"(shot|scene)(id|no|number)?|no|number|index|")


class _Time(NamedTuple):
    column: int
    per_second: int = 1


class _Layout(NamedTuple):
    width: int
    video: int | None
    start: _Time
    end: _Time | None
    end_is_length: bool = False


def read_boundaries(path: PathLike, videos: Collection[str] = ()) -> dict[str, list[Span]]:
    """Lines of [video,] start [, end], in seconds or h:mm:ss, or any columns under a header that names these.

    The key is the video's name, or "" if none is given. Without ends, each shot runs to the next one's start.
    The names of `videos` show their column where its heading does not.
    """
    rows = read_rows(path)
    rows = rows if rows and len(rows[-1].cells) > 1 else read_lines(path)
    layout, body = _by_heading(path, rows, videos) or _by_position(path, rows)
    if not body:
        raise ValueError(f"{path} lists no shots")
    listed: dict[str, list[Span]] = {}
    for row in body:
        start, end = _span(path, row, layout)
        spans = listed.setdefault("" if layout.video is None else _file_name(row.cells[layout.video]), [])
        if spans and (spans[-1][1] == math.inf or (layout.end_is_length and abs(spans[-1][1] - start) < 0.002)):
            spans[-1] = (spans[-1][0], start)
        if end <= start or (spans and not spans[-1][0] < spans[-1][1] <= start):
            raise ValueError(f"{path}, line {row.line}: shots must be in order of time, and must not overlap")
        spans.append((start, end))
    return listed


def _seconds(cell: str) -> float | None:
    if not _TIME.fullmatch(cell):
        return None
    return sum(float(part) * 60**place for place, part in enumerate(reversed(cell.replace(",", ".").split(":"))))


def _file_name(cell: str) -> str:
    return os.path.basename(cell.replace("\\", "/"))


def _span(path: PathLike, row: Row, layout: _Layout) -> Span:
    def read(time: _Time) -> float:
        value = _seconds(row.cells[time.column]) if len(row.cells) == layout.width else None
        if value is None:
            raise _unexpected(path, row)
        return value / time.per_second

    start = read(layout.start)
    if layout.end is None:
        return start, math.inf
    return start, read(layout.end) + (start if layout.end_is_length else 0)


def _unexpected(path: PathLike, row: Row) -> ValueError:
    return ValueError(
        f"{path}, line {row.line}: expected [video,] start [, end] in seconds or h:mm:ss, and found {row.cells}; "
        "other columns need a header that names video, start and end"
    )


def _time_column(headings: list[str], pattern: re.Pattern[str]) -> _Time | None:
    for column, heading in enumerate(headings):
        if (found := pattern.fullmatch(heading)) and "frame" not in heading:
            return _Time(column, 1000 if found["unit"] in ("ms", "msec", "milliseconds") else 1)
    return None


def _by_heading(path: PathLike, rows: list[Row], videos: Collection[str]) -> tuple[_Layout, list[Row]] | None:
    for place, row in enumerate(rows):
        headings, body = list(map(plain, row.cells)), rows[place + 1 :]
        if any(_seconds(cell) is not None for cell in row.cells) or not body or len(headings) != len(body[0].cells):
            continue
        start, end, length = (_time_column(headings, pattern) for pattern in (_START, _END, _LENGTH))
        if start is None:
            if any("frame" in heading and re.search("start|begin|first", heading) for heading in headings):
                raise ValueError(f"{path} counts frames; give the shots' times in seconds or h:mm:ss")
            continue
        following = "".join(headings[start.column + 1 : start.column + 2])
        if end is None and length is None and re.search("end|stop|last", following) and "frame" not in following:
            end = _Time(start.column + 1, start.per_second)
        times = {time.column for time in (start, end, length) if time}
        video = _video_column({i: name for i, name in enumerate(headings) if i not in times}, body, videos)
        return _Layout(len(headings), video, start, end or length, end is None), body
    return None


def _video_column(headings: dict[int, str], body: list[Row], videos: Collection[str]) -> int | None:
    known = {*videos, *(os.path.splitext(name)[0] for name in videos)}
    holding = []
    for column, heading in headings.items():
        names = {_file_name(row.cells[column]) for row in body if column < len(row.cells)}
        if not _SHOT_NUMBER.fullmatch(heading) and any(
            name in known or suffix(name) in VIDEO_SUFFIXES for name in names
        ):
            holding.append(column)
    headed = [column for column, heading in headings.items() if _VIDEO.fullmatch(heading)]
    return next(iter([column for column in headed if column in holding] + holding + headed), None)


def _by_position(path: PathLike, rows: list[Row]) -> tuple[_Layout, list[Row]]:
    first = next((i for i, row in enumerate(rows) if _seconds(row.cells[-1]) is not None), None)
    if first is None:
        raise _unexpected(path, rows[-1]) if rows else ValueError(f"{path} lists no shots")
    cells = rows[first].cells
    is_named = len(cells) > 2 or _seconds(cells[0]) is None
    if len(cells) > 3:
        raise _unexpected(path, rows[first])
    for row in rows[:first]:  # titles and a header, but not a mistyped shot
        if any(re.match(r"[-+.]?\d", cell) for cell in row.cells[is_named:][:2]) and (
            len(row.cells) == len(cells) or row.cells[0] == cells[0] or _seconds(row.cells[0]) is not None
        ):
            raise _unexpected(path, row)
    start = int(is_named)
    end = _Time(start + 1) if len(cells) > start + 1 else None
    return _Layout(len(cells), 0 if is_named else None, _Time(start), end), rows[first:]
