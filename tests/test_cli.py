import csv
import io
import json
import shutil

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from tests.samples import CLASSES


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_demo(cli):
    assert float(cli("demo").split()[-1].rstrip("%")) > 95


def test_help_lists_the_methods_without_heavy_imports(spawn):
    out, imports = spawn("-X", "importtime", "-m", "fastmeda", "train", "--help").communicate()
    assert all(name in "".join(out.split()) for name in fm.METHODS)
    assert "numpy" not in imports


def test_train_predict_evaluate(cli, folder, data, tmp_path):
    cli("train", folder, "-o", tmp_path / "m", "--set", "pyramid=1,3x1", "--set", "probability=true", "--seed", 3)
    found = rows(cli("predict", tmp_path / "m", folder, "--top-k", 3))
    assert [(row["path"], row["label"]) for row in found[::3]] == list(zip(data.paths, data.labels, strict=True))
    assert sum(float(row["score"]) for row in found[:3]) == pytest.approx(1, abs=1e-4)
    summary = json.loads(cli("evaluate", tmp_path / "m", folder, "--json"))
    assert summary["accuracy"] == summary["mean_class_accuracy"] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


def test_a_pipeline_saved_from_python(cli, folder, data, tmp_path):
    pipeline = make_pipeline(fm.DenseSIFT(), fm.MultiMEDAClassifier()).fit(data.paths[:16], data.labels[:16])
    fm.save(pipeline, tmp_path / "m")
    cli("encode", folder, "-o", tmp_path / "s", "--model", tmp_path / "m")
    for source in (folder, tmp_path / "s"):
        scores = [float(row["score"]) for row in rows(cli("predict", tmp_path / "m", source))]
        assert scores == pytest.approx(abs(pipeline.decision_function(data.paths)), abs=1e-4)


def test_multi_label_through_a_store(cli, table, tmp_path):
    cli("encode", table, "-o", tmp_path / "s", "--method", "meda", "--set", "n_bins=4", "--dtype", "float16")
    cli("train", tmp_path / "s", "-o", tmp_path / "m", "--set", "solver=pegasos")
    assert list(rows(cli("predict", tmp_path / "m", table.parent / "0.png"))[0]) == ["path", *CLASSES]
    (tmp_path / "t.csv").write_text("path,slanted,down,across\n0.png,0,0,1\n4.png,0,1,0\n")
    summary = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "t.csv", "--root", table.parent, "--json"))
    assert (summary["map"], summary["without_positives"]) == (1, ["slanted"])
    assert "another encoder" in cli("train", tmp_path / "s", "-o", tmp_path / "m", "--method", "bow", fails=True)


def test_beyond_memory_trains_through_a_store(cli, folder, tmp_path, caplog):
    with fm.configure(memory=8_000_000):
        cli("train", folder, "-o", tmp_path / "m", "--set", "pyramid=1,2,3")
    assert "through a feature store" in caplog.text
    assert "Solver: pegasos" in caplog.text
    assert json.loads(cli("evaluate", tmp_path / "m", folder, "--json"))["accuracy"] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


def test_folders_of_descriptors(cli, folder, tmp_path):
    for i in range(12):
        (tmp_path / "d" / str(i % 2)).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "d" / str(i % 2) / f"{i}.npy", np.random.default_rng(i).normal(0, 1 + i % 2, (50, 7)))
    cli("train", tmp_path / "d", "-o", tmp_path / "m")
    assert json.loads(cli("evaluate", tmp_path / "m", tmp_path / "d", "--json"))["accuracy"] == 1
    assert "takes descriptors" in cli("predict", tmp_path / "m", folder, fails=True)


def test_bad_files_stop_or_are_skipped(cli, folder, tmp_path, caplog):
    images = shutil.copytree(folder, tmp_path / "images")
    (images / "down" / "empty.jpg").touch()
    error = cli("train", images, "-o", tmp_path / "m", fails=True)
    assert "empty.jpg" in error and "--skip-bad" in error
    cli("train", images, "-o", tmp_path / "m", "--skip-bad")
    assert "empty.jpg" in caplog.text
    found = rows(cli("predict", tmp_path / "m", images, "--skip-bad"))
    assert len(found) == 24
    assert all(f"/{row['label']}/" in row["path"] for row in found)


def test_errors_are_one_line(cli, folder, tmp_path):
    for args, cause in [
        (["train", tmp_path / "none", "-o", tmp_path / "m"], "does not exist"),
        (["train", tmp_path, "-o", tmp_path / "m"], "holds no images"),
        (["train", folder / "down", "-o", tmp_path / "m"], "class folder"),
        (["train", folder, "-o", tmp_path / "none" / "m"], "is missing or read-only"),
        (["train", folder, "-o", tmp_path / "m", "--set", "C"], "NAME=VALUE"),
        (["train", folder / "down" / "0.png", "-o", folder / "down" / "0.png"], "is an input"),
        (["predict", folder / "down" / "0.png", folder], "not a usable fastmeda model"),
        (["compare", folder, "--train-per-class", 9], "has 8 images"),
        (["compare", folder, "--set", "colour=1"], "no parameter 'colour'"),
    ]:
        line = cli(*args, fails=True)
        assert line.startswith("Error: ")
        assert cause in line


def test_names_stay_text_in_csv_and_html(cli, folder, tmp_path, monkeypatch):
    names = ["=1+1", '<b>"x",y', "plain"]
    for old, new in zip(CLASSES, names, strict=True):
        shutil.copytree(folder / old, tmp_path / "d" / new)
    shutil.copy(folder / "down" / "0.png", tmp_path / "d" / "plain" / "<i>.png")
    monkeypatch.chdir(tmp_path / "d")
    cli("train", ".", "-o", "../m", "--method", "meda")
    found = rows(cli("predict", "../m", "=1+1/0.png", f"{names[1]}/1.png"))
    assert [(row["path"], row["label"]) for row in found] == [("'=1+1/0.png", "'=1+1"), (f"{names[1]}/1.png", names[1])]
    cli("evaluate", "../m", ".", "--report", "../r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;&#34;x&#34;,y" in page
    assert names[1] not in page
    assert "<i>" not in page
    assert "data:image/jpeg" in page


def test_compare(cli, folder, table, tmp_path):
    options = ["--methods", "meda,bow", "--set", "n_words=20", "--runs", 2, "--json", "--report", tmp_path / "r.html"]
    found = json.loads(cli("compare", folder, "--train-per-class", 3, "--test-per-class", 2, *options))
    assert [(name, len(each["runs"]), each["mean_class_accuracy"]) for name, each in found.items()] == [
        ("meda", 2, 1),
        ("bow", 2, 1),
    ]
    assert "Confusion matrix" in (tmp_path / "r.html").read_text()
    assert json.loads(cli("compare", table, *options))["bow"]["map"] > 0.9
    assert "<polyline" in (tmp_path / "r.html").read_text()


def test_splits_are_disjoint_and_sized(data):
    (train, test), (other, _) = fm.random_splits(data, 2, 5, 2)
    assert (len(train), len(test), len({*train.paths, *test.paths})) == (15, 6, 21)
    assert train.paths != other.paths
