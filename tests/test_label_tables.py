from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastmeda as fm


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def read(text, **options):
    Path("t.csv").write_text(text, encoding="utf-8")
    return fm.read_dataset("t.csv", **options)


def read_columns(header, cells, **options):
    return read("\n".join([f"path,{header}", *(f"{i}.png,{cell}" for i, cell in enumerate(cells))]), **options)


@pytest.mark.parametrize(
    "folders",
    [
        ("train/a", "test/a"),
        ("Train", "VAL"),
        ("seg_train/a", "seg_test/a", "seg_pred"),
        ("train2017", "val2017"),
        ("train/a", "train/b"),
    ],
)
def test_parts_of_a_split_are_not_classes(folders):
    touch(*(f"data/{folder}/1.png" for folder in folders))
    with pytest.raises(ValueError, match=f"such as data/{folders[0].split('/')[0]},"):
        fm.read_dataset("data")


@pytest.mark.parametrize("names", [("bus", "train"), ("invalid", "valid"), ("test_tube", "toy_train")])
def test_classes_may_be_named_like_parts_of_a_split(names):
    touch(*(f"data/{name}/1.png" for name in names))
    assert tuple(fm.read_dataset("data").labels) == names


@pytest.mark.parametrize(
    ("header", "cells"),
    [("label", [0.137 * i for i in range(9)]), ("age", range(20, 50, 3)), ("size", [f"{i}.5 mm" for i in range(9)])],
)
def test_measurements_are_classes_only_if_asked(header, cells):
    with pytest.raises(ValueError, match="measurements.*--label-column"):
        read_columns(header, cells)
    assert read_columns(header, cells, label_column=header).labels.tolist() == list(map(str, cells))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("label", range(10)),
        ("grade", [0.5, 1.0, 1.5] * 3),
        ("label", ["animal|cat", "animal|dog", "animal"]),
        ("labels", ['"maillot, tank suit"', "maillot", '"tench, Tinca tinca"']),
        ("tags", ["open coast", "coast", "street"]),
    ],
)
def test_classes_that_resemble_other_things(header, cells):
    assert read_columns(header, cells).labels.tolist() == [str(cell).strip('"') for cell in cells]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("tags", ["a", "b", "b|a"]),
        ("label", ["a", "b", "a; b"]),
        ("defect", ["a", "b", '"a,b"']),
        ("tags", ["a", "b", "a b"]),
        ("label", ["['a']", "['b']", "\"['a', 'b']\""]),
    ],
)
def test_several_tags_in_a_cell(header, cells):
    found = read_columns(header, cells)
    assert (found.concepts, found.labels.tolist()) == (["a", "b"], [[1, 0], [0, 1], [1, 1]])


def test_tags_that_may_be_one_name():
    cells = ["car", "park", "car park"]
    with pytest.raises(ValueError, match="--tag-separator"):
        read_columns("label", cells)
    assert read_columns("label", cells, tag_separator="none").labels.tolist() == cells
    assert read_columns("label", cells, tag_separator=" ").concepts == ["car", "park"]
    assert_array_equal(read_columns("tags", ["a|b", "", "n/a"]).labels, [[1, 1], [0, 0], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("label,checked", ["0,1", "1,1"]),
        ("is_test,target", ["1,0", "0,1"]),
        ("x,y,class", ["5,6,0", "7,8,1"]),
        ("weight,group,label", ["1,1,0", "1,0,1"]),
    ],
)
def test_flags_and_coordinates_are_not_the_label(header, cells):
    assert read_columns(header, cells).labels.tolist() == ["0", "1"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("species,site", ["a,p", "b,q"]), ("x,y", ["3,4", "5,6"]), ("split", ["train", "test"]), ("is_test", [0, 1])],
)
def test_a_label_that_is_not_evident_must_be_chosen(header, cells):
    with pytest.raises(ValueError, match="--label-column"):
        read_columns(header, cells)
    for choice in (header.split(",")[0].upper(), 2):
        assert read_columns(header, cells, label_column=choice).labels.tolist() == [str(c).split(",")[0] for c in cells]


def test_groups_and_weights():
    found = read_columns("Group,sea,sky,sample_weight", ["1,1,0,2", "1,0,1,0.5", ",1,1,", ",0,0,0"])
    assert (found.concepts, found.weights.tolist()) == (["sea", "sky"], [2, 0.5, 1, 0])
    assert found.groups[0] == found.groups[1] and len(set(found.groups)) == 3
    found = read_columns("kind,site,w", ["a,p,1", "b,q,2"], group_column="site", weight_column="w")
    assert (found.labels.tolist(), found.groups.tolist(), found.weights.tolist()) == (["a", "b"], ["p", "q"], [1, 2])
    alone = read_columns("group", "ab")
    assert (alone.labels.tolist(), alone.groups) == (["a", "b"], None)
    with pytest.raises(ValueError, match="line 3: '-2'"):
        read_columns("label,weight", ["a,1", "b,-2"])
    assert read_columns("label,weight", ["a,1", "b,-2"], weight_column="none").weights is None


def test_spellings_of_names_and_marks():
    assert set(read_columns("label", ["a b", "a\xa0b", "a  b", "a b\u200b"]).labels) == {"a b"}
    assert_array_equal(read_columns("sea,sky", ["0E-01,10E-1", "n/a,#N/A"]).labels, [[0, 1], [np.nan, np.nan]])


@pytest.mark.parametrize("cells", [['"a', "b", "b"], ['"a', '"b', "b"], ['"a', 'b"', "b"], ["a", "b", '"b']])
def test_an_unclosed_quote(cells):
    with pytest.raises(ValueError, match=r"line [24].*quote"):
        read_columns("label", cells)


def test_a_note_may_have_several_lines():
    assert read_columns("label,note", ['a,"one\ntwo ""x"""', 'b,5" nail']).labels.tolist() == ["a", "b"]


def test_ids_without_a_suffix():
    touch("images/0.png", "images/1.JPG", "images/7.5.png")
    text = ",label,id\n0,1,9\n1,0,7.5\n2,0,1\n"
    assert read(text, root="images").paths == ["images/9", "images/7.5.png", "images/1.JPG"]
    with pytest.raises(ValueError, match="--root"):
        read(text)
    touch("images/1.png")
    with pytest.raises(ValueError, match="1.JPG or images/1.png"):
        read(text, root="images")


@pytest.mark.parametrize("start", ["/", "/home/someone/photos/", "C:\\photos\\"])
def test_rooted_paths_are_found_under_the_root(start):
    touch("images/a/1.png", "images/b/1.png", "images/1.png")
    found = read(f"{start}a/1.png,x\n{start}b/1.png,y\n", root="images")
    assert found.paths == ["images/a/1.png", "images/b/1.png"]
