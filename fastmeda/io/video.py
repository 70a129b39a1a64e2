"""Shots of a video, each with one keyframe."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastmeda._core.checks import check_positive
from fastmeda._core.types import Array, PathLike
from fastmeda.io.folders import VIDEO_SUFFIXES
from fastmeda.io.shot_lists import Span, read_boundaries
from fastmeda.io.video_frames import Frame, read_frames

__all__ = ["VIDEO_SUFFIXES", "Shot", "Span", "read_boundaries", "read_shots"]

_ROUNDING = 1e-6  # seconds


class Shot(NamedTuple):
    number: int  # from 1
    start: float  # in seconds
    end: float
    keyframe: Array  # RGB


def read_shots(path: PathLike, spans: Sequence[Span] | None = None, *, interval: float = 2.0) -> Iterator[Shot]:
    """The frame on screen at the middle of each (start, end) span, or of each `interval` seconds.

    A shot whose middle is past the end of the video takes the frame at its start.
    """
    check_positive("interval", interval)
    fixed = ((i * interval, (i + 1) * interval) for i in itertools.count())
    with contextlib.closing(_Player(path)) as player:
        for number, (start, end) in enumerate(fixed if spans is None else spans, 1):
            first = player.frame_at(start)
            if first is None:
                if spans is None:
                    return
                raise ValueError(f"{path} ends at {player.frame.end:.2f} s, before its shot at {start:.2f} s")
            # An open span has no known middle, so its keyframe is one second in.
            keyframe = player.frame_at((start + end) / 2 if math.isfinite(end) else start + 1) or first
            if player.frame_at(end) is None:
                end = min(end, player.frame.end)
            yield Shot(number, start, end, keyframe.pixels())


class _Player:
    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._rewind()

    def _rewind(self) -> None:
        self.frames = read_frames(self.path)
        self.frame = next(self.frames)

    def frame_at(self, time: float) -> Frame | None:
        """None past the end."""
        time = max(time, 0) + _ROUNDING
        if time < self.frame.start:
            self.close()
            self._rewind()
        while self.frame.end <= time:
            following = next(self.frames, None)
            if following is None:
                return None
            self.frame = following
        return self.frame

    def close(self) -> None:
        self.frames.close()
