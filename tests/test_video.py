import csv
import io
import json

import cv2
import numpy as np
import pytest

import fastmeda as fm
from fastmeda.io.video import read_boundaries
from tests.samples import CLASSES, stripes


def write_video(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, frames[0].shape[::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def numbered(number):
    return np.kron((number >> np.arange(8)) & 1, np.full((16, 16), 255)).astype(np.uint8)


def number_in(shot):
    return int((shot.keyframe[8, 8::16, 0] > 128) @ (1 << np.arange(8)))


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "mp4v"), ("v.avi", "MJPG"), ("v.avi", "XVID")])
def test_keyframes_are_the_middle_frames(tmp_path, name, codec):
    video = write_video(tmp_path / name, [numbered(i) for i in range(65)], codec)
    shots = list(fm.read_shots(video, interval=2))
    assert [number_in(shot) for shot in shots] == [10, 30, 50, 60]
    assert [(shot.start, round(shot.end, 3)) for shot in shots] == [(0, 2), (2, 4), (4, 6), (6, 6.5)]
    assert [number_in(shot) for shot in fm.read_shots(video, [(0, 0.1), (0.5, 1.4), (5, 6.5)])] == [0, 9, 57]
    with pytest.raises(ValueError, match="ends at 6.50 s"):
        list(fm.read_shots(video, [(7, 8)]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0\n1.5\n", {"": [(0, 1.5), (1.5, np.inf)]}),
        ("0 1.5\n2 1:01\n", {"": [(0, 1.5), (2, 61)]}),
        ("video;start;end\na b.mp4;0;1,5\n7;2;3\n", {"a b.mp4": [(0, 1.5)], "7": [(2, 3)]}),
    ],
)
def test_boundary_lists(tmp_path, text, expected):
    (tmp_path / "b.txt").write_text(text)
    assert read_boundaries(tmp_path / "b.txt") == expected


def test_rank_and_score(cli, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown, random = [2, 0, 1, 0], np.random.default_rng(5)
    write_video("my clip.avi", [frame for each in shown for frame in [stripes(random, [each])] * 20], "MJPG")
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
