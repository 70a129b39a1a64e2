"""Shots of a video, each with one keyframe. Frames are decoded in order, since seeking is not reliable."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fastmeda._core.checks import check_positive
from fastmeda._core.progress import log
from fastmeda._core.types import Array, PathLike
from fastmeda.io.images import unreadable
from fastmeda.io.tables import read_lines, read_rows

if TYPE_CHECKING:
    from cv2 import VideoCapture

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ogv", ".wmv", ".mts"})
Span = tuple[float, float]


class Shot(NamedTuple):
    number: int  # from 1
    start: float  # in seconds
    end: float
    keyframe: Array  # RGB


def read_shots(path: PathLike, spans: Sequence[Span] | None = None, *, interval: float = 2.0) -> Iterator[Shot]:
    """The frame on screen at the middle of each (start, end) span, or of each `interval` seconds.

    A shot whose middle is past the end of the video takes the last frame that was decoded for it.
    """
    import cv2

    check_positive("interval", interval)
    fixed = ((i * interval, (i + 1) * interval) for i in itertools.count())
    capture = cv2.VideoCapture(os.path.abspath(path))  # absolute, so that no name is taken for a URL
    try:
        yield from _decode_shots(path, capture, fixed if spans is None else spans, spans is not None)
    finally:
        capture.release()


def _decode_shots(path: PathLike, capture: "VideoCapture", spans: Iterable[Span], listed: bool) -> Iterator[Shot]:
    import cv2

    if not capture.grab():
        raise unreadable(path, ValueError("it is missing, or not a video in a known format"))
    rate, claimed = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
    period = 1 / rate if rate > 0 else 0.04
    now, frames, playing = 0.0, 1, True  # `now` is the time of the frame in hand, or of the end

    def advance() -> None:
        nonlocal now, frames, playing
        playing = capture.grab()
        stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if playing else 0
        now, frames = stamp if stamp > now else now + period, frames + playing

    for number, (start, end) in enumerate(spans, 1):
        # An open span has no known middle, so its keyframe is one second in.
        middle, keyframe = (start + end) / 2 if math.isfinite(end) else start + 1, None
        while playing and now + period <= middle + 1e-6:
            if keyframe is None and now >= start - 1e-6:
                keyframe = capture.retrieve()[1]
            advance()
        if playing:
            keyframe = capture.retrieve()[1]
        while playing and now + period <= end + 1e-6:
            advance()
        if keyframe is None:
            if listed:
                raise ValueError(f"{path} ends at {now:.2f} s, before its shot at {start:.2f} s")
            break
        yield Shot(number, start, end if playing else min(end, now), cv2.cvtColor(keyframe, cv2.COLOR_BGR2RGB))
    if not playing and frames < 0.9 * claimed:
        log.warning("%s ends after %d of the %d frames that it claims; it may be cut short", path, frames, claimed)


def _seconds(cell: str) -> float | None:
    if not re.fullmatch(r"(\d+:){0,2}\d+([.,]\d*)?", cell):
        return None
    return sum(float(part) * 60**place for place, part in enumerate(reversed(cell.replace(",", ".").split(":"))))


def read_boundaries(path: PathLike) -> dict[str, list[Span]]:
    """Lines of [video,] start [, end], in seconds or h:mm:ss. The key is the video's name, or "" if none is given.

    Without ends, each shot runs to the next one's start.
    """
    rows = read_rows(path)
    rows = rows if rows and len(rows[-1].cells) > 1 else read_lines(path)
    rows = list(itertools.dropwhile(lambda row: _seconds(row.cells[-1]) is None, rows))  # a header
    if not rows:
        raise ValueError(f"{path} lists no shots")
    named = len(rows[0].cells) > 2 or _seconds(rows[0].cells[0]) is None
    videos: dict[str, list[Span]] = {}
    for line, cells in rows:
        times = [time for cell in cells[named:] if (time := _seconds(cell)) is not None]
        if not len(times) + named == len(cells) == len(rows[0].cells) or len(times) > 2:
            raise ValueError(f"{path}, line {line}: expected [video,] start [, end], and found {cells}")
        start, end = (*times, math.inf)[:2]
        spans = videos.setdefault(os.path.basename(cells[0].replace("\\", "/")) if named else "", [])
        if spans and spans[-1][1] == math.inf:
            spans[-1] = (spans[-1][0], start)
        if end <= start or (spans and not spans[-1][0] < spans[-1][1] <= start):
            raise ValueError(f"{path}, line {line}: shots must be in order of time, and must not overlap")
        spans.append((start, end))
    return videos
