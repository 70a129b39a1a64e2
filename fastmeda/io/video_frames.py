"""A video's frames, each with the time for which it is on screen. They are decoded in order: seeking is not exact."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastmeda._core.limits import MOST_PIXELS
from fastmeda._core.progress import log
from fastmeda._core.types import Array, PathLike
from fastmeda.io.images import unreadable

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

_OPTIONS = {
    "protocol_whitelist": "file",  # a playlist may name a URL
    "fflags": "+genpts+sortdts",  # sortdts reads an AVI by its index, which keeps the times right after damage
}
_WITHOUT_DISPLAY_TIMES = ("avi", "asf")
_JOINABLE = ("mpegts", "mpeg")
_LEAST_RESTART_SECONDS = 0.5
_MOST_FAILED_READS = 1000  # in a row
_MOST_SECONDS_PAST_THE_END = 60


class Frame(NamedTuple):
    start: float  # in seconds
    end: float
    picture: "VideoFrame"
    pixel_aspect: float

    def pixels(self) -> Array:
        """RGB, as a player shows it: with square pixels, and upright."""
        width = max(round(self.picture.width * self.pixel_aspect), 1)
        pixels = self.picture.to_ndarray(format="rgb24", width=width, height=self.picture.height)
        matrix = self.picture.side_data.get("DISPLAYMATRIX")
        if matrix is not None:
            # The point (x, y) is shown at (a x + c y, b x + d y).
            (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
            if abs(b) > abs(a):
                pixels, a, d = pixels.transpose(1, 0, 2), c, b
            pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
        return np.ascontiguousarray(pixels)


def read_frames(path: PathLike) -> Generator[Frame, None, None]:
    """At least one frame. Each ends where the next starts, so the last good one stays on screen through damage."""
    import av

    if not os.path.isfile(path):
        raise unreadable(path, ValueError("no such file"))
    try:
        container = _open(f"file:{os.path.abspath(path)}")
    except av.FFmpegError as error:
        raise unreadable(path, ValueError("it is not a video in a known format")) from error
    with container:
        yield from _Decoder(path, container).frames()


def _open(location: str) -> "InputContainer":
    import av

    try:
        return av.open(location, container_options=_OPTIONS)
    except UnicodeDecodeError:  # older PyAV refuses a title that is not UTF-8; newer PyAV has no such argument
        lenient: dict = {"metadata_errors": "replace"}
        return av.open(location, "r", container_options=_OPTIONS, **lenient)


class _Decoder:
    def __init__(self, path: PathLike, container: "InputContainer") -> None:
        self.path = path
        self.container = container
        self.stream = _video_stream(path, container)
        self.tick = float(self.stream.time_base or 0)
        self.period = 1 / float(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.claimed = (container.duration or 0) / 1e6
        if container.format.name == "avi":  # FFmpeg scales the duration of an AVI that is cut short
            self.claimed = max(self.claimed, self.stream.frames * self.tick)
        self.reached = 0.0  # in any stream, since sound may outlast the picture
        self.last_shown = (-(2**63), 0)  # the latest display time and its duration, in ticks
        self.failures = 0

    def frames(self) -> Iterator[Frame]:
        aspect = float(self.stream.sample_aspect_ratio or 1)
        aspect = aspect if 1 / 8 <= aspect <= 8 else 1
        held, since = None, 0.0
        for time, picture in self._timed_pictures():
            if held is not None:
                yield Frame(since, time, held, aspect)
                since = time
            held = picture
        if held is None:
            raise unreadable(self.path, ValueError("none of its frames can be decoded"))
        stamp, ticks = self.last_shown
        duration = ticks * self.tick if stamp == held.pts else 0
        self._warn(since)
        yield Frame(since, since + (duration if duration > 1.5 * self.period else self.period), held, aspect)

    def _timed_pictures(self) -> Iterator[tuple[float, "VideoFrame"]]:
        # Where only decoding times are stored, a frame is shown when the decoder gives it up.
        by_decoding = self.container.format.name in _WITHOUT_DISPLAY_TIMES
        origin = None if by_decoding or self.stream.start_time is None else self.stream.start_time * self.tick
        latest = -self.period
        for picture in self._pictures():
            stamp = picture.dts if by_decoding else picture.pts
            time = latest + self.period
            if stamp is not None:
                if origin is None:
                    origin = stamp * self.tick - time
                stated = stamp * self.tick - origin
                if stated <= latest:  # after damage, the decoder may give up an old frame late
                    continue
                if (
                    not self.claimed
                    or self.container.format.name in _JOINABLE
                    or stated < self.claimed + _MOST_SECONDS_PAST_THE_END
                ):
                    time = stated
            latest = max(time, 0)
            yield latest, picture

    def _pictures(self) -> Iterator["VideoFrame"]:
        import av

        for packet in self._on_one_clock(self._packets()):
            try:
                pictures = self.stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.failures += 1
                continue
            self.failures += sum(picture.is_corrupt for picture in pictures)
            yield from pictures

    def _on_one_clock(self, packets: Iterator["Packet | None"]) -> Iterator["Packet | None"]:
        """Recordings that were joined end to end each start their clock again."""
        may_restart = self.container.format.name in _JOINABLE
        shift, previous = 0, None
        for packet in packets:
            if may_restart and packet is not None and packet.dts is not None:
                if previous is not None and (previous - packet.dts - shift) * self.tick > _LEAST_RESTART_SECONDS:
                    shift = previous + round(self.period / self.tick) - packet.dts
                packet.dts = previous = packet.dts + shift
                packet.pts = None if packet.pts is None else packet.pts + shift
            yield packet

    def _packets(self) -> Iterator["Packet | None"]:
        """The video's packets, and then None, which empties the decoder."""
        import av

        failed_reads = 0
        while failed_reads < _MOST_FAILED_READS:
            try:
                for packet in self.container.demux():
                    if not packet.size:
                        continue
                    failed_reads = 0
                    stamp, ticks = packet.pts or packet.dts or 0, packet.duration or 0
                    self.reached = max(self.reached, float((stamp + ticks) * (packet.time_base or 0)))
                    if packet.stream_index == self.stream.index:
                        self.last_shown = max(self.last_shown, (stamp, ticks))
                        yield packet
                break
            except (av.FFmpegError, IndexError):  # PyAV's IndexError: damage made up a new stream
                self.failures += 1
                failed_reads += 1
        yield None

    def _warn(self, end: float) -> None:
        if self.reached + 2 * self.period < 0.9 * self.claimed:
            log.warning(
                "%s ends at %.2f s of the %.2f s that it claims; it may be cut short", self.path, end, self.claimed
            )
        elif self.failures:
            log.warning("%s is damaged; where a frame is lost, the one before it is used", self.path)


def _video_stream(path: PathLike, container: "InputContainer") -> "VideoStream":
    stream = container.streams.best("video")  # not the cover art
    videos = [each for each in container.streams.video if stream is not None and each.index == stream.index]
    if not videos or videos[0].codec_context is None:
        raise unreadable(path, ValueError("it holds no video that can be decoded"))
    codec = videos[0].codec_context
    if codec.width * codec.height > MOST_PIXELS:
        raise unreadable(path, ValueError(f"its frames are over the limit of {MOST_PIXELS:,} pixels"))
    return videos[0]
