import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastmeda as fm

CLEAN = "path,label\na/x 1.jpg,café\nb/y.JPEG,dog\nb/z.png,dog\n"


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    found = fm.read_dataset(tmp_path / "t.csv", **options)
    return [os.path.relpath(path, tmp_path) for path in found.paths], found.labels, found.concepts


def test_folders_are_read_in_a_stable_order_without_clutter(tmp_path):
    images = ["a b/1.JPEG", "a b/deep/2.png", "é/1.JPEG", "猫/1.jpg"]
    for name in [*images[::-1], "a b/.DS_Store", "a b/._1.jpg", "é/Thumbs.db", "__MACOSX/é/1.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "é" / "loop").symlink_to(tmp_path)
    found = fm.read_dataset(tmp_path)
    assert found.paths == [str(tmp_path / name) for name in images]
    assert found.labels.tolist() == ["a b", "a b", "é", "猫"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "My photos\n\n" + CLEAN,
        "My photos,\nsaved today,\n" + CLEAN,
        CLEAN.replace("path,label", "File Name,LABEL"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.removeprefix("path,label\n").rstrip(),
        CLEAN.removeprefix("path,label\n").replace(",", " "),
        ',label,path,note\n0,café,a/x 1.jpg,"a, b"\n1,dog,b/y.JPEG,\n2,dog,b/z.png,\n',
    ],
)
def test_label_tables_as_spreadsheets_save_them(tmp_path, text):
    paths, labels, concepts = read(tmp_path, text)
    assert (paths, labels.tolist(), concepts) == (["a/x 1.jpg", "b/y.JPEG", "b/z.png"], ["café", "dog", "dog"], None)


@pytest.mark.parametrize(
    "text",
    [
        "path,sea,sky\na.jpg,1,0\nb.jpg,,1\n",
        "path;sea;sky\na.jpg;1,0;0,0\nb.jpg;?;1,0\n",
        "path,sea,sky\na.jpg,TRUE,FALSE\nb.jpg,NA,yes\n",
        "path,sea,sky\na.jpg,1.00E+00,0.0e0\nb.jpg,nan,1\n",
        "id,path,sea,sky,Remarks\n7,a.jpg,1,0,checked\n8,b.jpg,,1,\n",
        "path,sea,sky\na.jpg,1,-1\nb.jpg,,1\n",
    ],
)
def test_concept_columns(tmp_path, text):
    _, labels, concepts = read(tmp_path, text)
    assert concepts == ["sea", "sky"]
    assert_array_equal(labels, [[1, 0], [np.nan, 1]])


def test_a_concept_may_be_called_target(tmp_path):
    assert read(tmp_path, "path,cat,target\na.jpg,1,0\n")[2] == ["cat", "target"]
    assert read(tmp_path, "path,target\na.jpg,1\nb.jpg,0\n")[2] is None


def test_imageclef_concept_table(tmp_path):
    (tmp_path / "names.txt").write_text("0\tParty life\n1\tSky\n")
    paths, labels, concepts = read(tmp_path, "my a.jpg 1 0\nb.jpg 0 1", concepts=tmp_path / "names.txt")
    assert (paths, labels.tolist(), concepts) == (["my a.jpg", "b.jpg"], [[1, 0], [0, 1]], ["Party life", "Sky"])


def test_split_list(tmp_path):
    paths, labels, _ = read(tmp_path, "bar/a b.jpg\r\nbar/c,d.jpg\r\ngym/e.jpg", root=tmp_path / "images")
    assert paths == ["images/bar/a b.jpg", "images/bar/c,d.jpg", "images/gym/e.jpg"]
    assert labels.tolist() == ["bar", "bar", "gym"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "names no image"),
        (CLEAN + "c/w.jpg,\n", "line 5: the label is empty"),
        (CLEAN + "c/w.jpg\n", "line 5: expected 2 columns"),
        ("path,sea,sky\na.jpg,1,2\n", "line 2: '2' under 'sky'"),
        ("path,sea,sky\na.jpg,0,-1\n", "line 2: '-1' under 'sky'"),
        ("path,sea,sea\na.jpg,0,1\n", "twice"),
        ("path,label\na.jgp,cat\nb.jpg,cat\n", "line 2: expected"),
        ("path,label\nlost,cat\nb.jpg,cat\n", "line 2: expected"),
        ("a.jgp,1\nb.jpg,0\nc.jpg,1\n", "line 1: expected"),
        ("a.jpg\nb.jpg cat\nc.jpg dog\n", "line 2: expected"),
        (CLEAN + "b/z.png,cat\n", "line 5: b/z.png has a second label"),
        ("path,sea,sky\na.jpg,1,\nb.jpg,,1\n", "write 0 for absent"),
        ("a.jpg 1 0\nb.jpg 0 1\n", "concepts file"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
