import csv
import io
import json
from fractions import Fraction

import av
import numpy as np
import pytest

import fastmeda as fm
from fastmeda.io.video import read_boundaries
from tests.samples import CLASSES, stripes


def write_video(path, frames, codec="mpeg4", ticks=None, options=None, sound=0, prepare=None):
    """`ticks` are the frames' times in tenths of a second, and `sound` is the seconds of a silent track."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, options=options or {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        track = container.add_stream("pcm_s16le", rate=8000, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="gray")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for second in range(sound):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), format="s16", layout="mono")
            silence.sample_rate, silence.pts = 8000, 8000 * second
            container.mux(track.encode(silence))
    return path


def numbered(number):
    return np.kron((number >> np.arange(8)) & 1, np.full((64, 16), 255)).astype(np.uint8)


def number_in(shot):
    return int((shot.keyframe[8, 8::16, 0] > 128) @ (1 << np.arange(8)))


def counting(count):
    return [numbered(i) for i in range(count)]


B_FRAMES = {"bf": "2", "b_strategy": "0"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("v.mp4", "mpeg4", {}),
        ("v.avi", "mjpeg", {}),
        ("v.avi", "mpeg4", B_FRAMES),
        ("v.avi", "libx264", B_FRAMES),
        ("v.mp4", "libx264", B_FRAMES),
        ("v.mkv", "libx264", B_FRAMES),
        ("v.mts", "libx264", B_FRAMES),
        ("v.mpg", "mpeg2video", B_FRAMES),
        ("v.wmv", "wmv2", {}),
        ("v.webm", "libvpx-vp9", {}),
        ("v.mp4", "libsvtav1", {}),
    ],
)
def test_keyframes_are_the_middle_frames(tmp_path, name, codec, options, caplog):
    video = write_video(tmp_path / name, counting(65), codec, options=options)
    shots = list(fm.read_shots(video, interval=2))
    assert [number_in(shot) for shot in shots] == [10, 30, 50, 60]
    assert [(shot.start, round(shot.end, 3)) for shot in shots] == [(0, 2), (2, 4), (4, 6), (6, 6.5)]
    assert [number_in(shot) for shot in fm.read_shots(video, [(0, 0.1), (0.5, 1.4), (5, 6.5)])] == [0, 9, 57]
    with pytest.raises(ValueError, match="ends at 6.50 s"):
        list(fm.read_shots(video, [(7, 8)]))
    assert not caplog.text


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.avi", "mjpeg")])
def test_a_held_frame_stays_on_screen(tmp_path, name, codec, caplog):
    video = write_video(tmp_path / name, counting(30), codec, ticks=[*range(10), *range(80, 100)])
    assert [number_in(shot) for shot in fm.read_shots(video)] == [9, 9, 9, 9, 20]
    assert [number_in(shot) for shot in fm.read_shots(video, [(8, 10), (0, 1)])] == [20, 5]
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.avi", "mjpeg"), ("v.avi", "mpeg4")]
)
def test_reading_goes_on_after_damage(tmp_path, name, codec):
    video = write_video(tmp_path / name, counting(200), codec, options={"g": "10"})
    with av.open(str(video)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    with open(video, "r+b") as file:
        file.seek(places[42])
        file.write(bytes(places[57] - places[42]))
    found = [number_in(shot) for shot in fm.read_shots(video)]
    assert found[:2] + found[-4:] == [10, 30, 130, 150, 170, 190]
    assert found[2] <= 50 and len(found) == 10


def test_joined_recordings_play_one_after_the_other(tmp_path):
    parts = [write_video(tmp_path / f"{i}.mts", counting(80)[i : i + 40], "libx264") for i in (0, 40)]
    (tmp_path / "v.mts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [number_in(shot) for shot in fm.read_shots(tmp_path / "v.mts")] == [10, 30, 50, 70]


def test_only_a_video_that_is_cut_short_is_called_so(tmp_path, caplog):
    whole = write_video(tmp_path / "v.mkv", counting(40), sound=9)
    assert len(list(fm.read_shots(whole))) == 2
    assert not caplog.text
    for name in ("cut.mkv", "cut.avi"):
        video = write_video(tmp_path / name, counting(200), "mjpeg")
        video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
        assert number_in(next(fm.read_shots(video))) == 10
        assert len(list(fm.read_shots(video))) < 7
        assert f"{name} ends at" in caplog.text


def test_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    video = write_video(tmp_path / "v.mp4", counting(3), "libx264", prepare=widen)
    assert next(fm.read_shots(video)).keyframe.shape == (64, 192, 3)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_rotated_video_is_upright(tmp_path, matrix, shown):
    pixels = np.zeros((64, 128), np.uint8)
    pixels[:16, :32] = 255
    video = write_video(tmp_path / "v.mp4", [pixels] * 3)
    data = bytearray(video.read_bytes())
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = (np.array([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
    video.write_bytes(data)
    assert np.array_equal(next(fm.read_shots(video)).keyframe[..., 0] > 128, shown(pixels) > 128)


def test_names_and_titles_are_only_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video = write_video(tmp_path / "v.avi", counting(20), prepare=lambda stream: stream.metadata.update(title="caf_"))
    (tmp_path / "concat:caf\udce9.avi").write_bytes(video.read_bytes().replace(b"caf_", b"caf\xe9"))
    assert [number_in(shot) for shot in fm.read_shots("concat:caf\udce9.avi")] == [10]
    with pytest.raises(ValueError, match="no such file"):
        next(fm.read_shots("file:v.avi"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0\n1.5\n", {"": [(0, 1.5), (1.5, np.inf)]}),
        ("0 1.5\n2 1:01\n", {"": [(0, 1.5), (2, 61)]}),
        ("video;start;end\na b.mp4;0;1,5\n7;2;3\n", {"a b.mp4": [(0, 1.5)], "7": [(2, 3)]}),
        ("Shots of 2024\n.5,1e1\n", {"": [(0.5, 10)]}),
        ("End,Note,Start,Video\n2,sea,1,a.mp4\n", {"a.mp4": [(1, 2)]}),
        ("shot,start,end\n1,0,2\n2,2,3\n", {"": [(0, 2), (2, 3)]}),
        ("shot,start\n1,0\n2,5\n", {"": [(0, 5), (5, np.inf)]}),
        ("start_ms,duration_ms\n500,1500\n", {"": [(0.5, 2)]}),
        ("Start Frame,Start Timecode,End Frame,End Timecode\n1,00:00:00.000,50,00:00:02.000\n", {"": [(0, 2)]}),
    ],
)
def test_boundary_lists(tmp_path, text, expected):
    (tmp_path / "b.txt").write_text(text)
    assert read_boundaries(tmp_path / "b.txt") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1.5s\n2,3\n", "line 1"),
        ("a.mp4,0,\na.mp4,2,3\n", "line 1"),
        ("-0.04\n2\n", "line 1"),
        ("a.mp4,0,1,sea\n", "need a header"),
        ("start_frame,end_frame\n0,50\n", "counts frames"),
    ],
)
def test_bad_boundary_lists_name_the_cause(tmp_path, text, message):
    (tmp_path / "b.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_boundaries(tmp_path / "b.txt")


def test_rank_and_score(cli, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown, random = [2, 0, 1, 0], np.random.default_rng(5)
    write_video("my clip.avi", [frame for each in shown for frame in [stripes(random, [each])] * 20], "mjpeg")
    cli("train", table, "-o", "m", "--method", "meda")
    found = list(csv.DictReader(io.StringIO(cli("rank", "m", "my clip.avi", "--concept", "across", "--top", 2))))
    assert {(row["start"], row["end"]) for row in found} == {("2.000", "4.000"), ("6.000", "8.000")}
    (tmp_path / "shots").write_text("0\n2\n4\n6\n")
    (tmp_path / "run").write_text(cli("rank", "m", "my clip.avi", "--shots", "shots", "--format", "trec"))
    (tmp_path / "qrels").write_text("".join(f"{CLASSES[c]} 0 my_clip.avi#{n} 1\n" for n, c in enumerate(shown, 1)))
    assert json.loads(cli("score", "run", "qrels", "--json"))["map"] == 1
    (tmp_path / "bad.mp4").write_text("no video")
    assert "bad.mp4" in cli("rank", "m", "bad.mp4", fails=True)
    assert "rank" in cli("predict", "m", "my clip.avi", fails=True)
    assert "is a video" in cli("encode", "my clip.avi", "-o", "s", fails=True)
    assert "is a video" in cli("evaluate", "m", "my clip.avi", fails=True)
