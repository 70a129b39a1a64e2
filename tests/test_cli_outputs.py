import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
import pytrec_eval

from fastmeda.cli.work_folder import work_folder
from tests.samples import CLASSES

QUICK = ("--method", "meda")


@pytest.fixture(autouse=True)
def photos(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "photos")


def test_an_output_never_replaces_an_input(cli):
    cli("encode", "photos", "-o", "store", *QUICK)
    cli("train", "store", "-o", "m")
    Path("t.csv").write_text("photos/down/0.png,a\nphotos/down/1.png,b\n")
    os.symlink("photos/down", "link")
    for *command, output in [
        ("train", "photos", "-o", "photos/down/0.png"),
        ("train", "t.csv", "-o", "link/0.png"),
        ("train", "store", "-o", "photos/down/0.png"),
        ("train", "store", "-o", "store/encoder.fmeda"),
        ("evaluate", "m", "store", "--report", "store/signatures.npy"),
        ("evaluate", "m", "photos", "--report", "m"),
        ("compare", "photos", "--report", "photos/down/0.png"),
    ]:
        before = Path(output).read_bytes()
        assert "cannot write" in cli(*command, output, fails=True)
        assert Path(output).read_bytes() == before


@pytest.mark.parametrize("command", [("train", "-o"), ("encode", "-o"), ("compare", "--report")])
def test_an_output_never_replaces_a_pipe(cli, command):
    os.mkfifo("pipe")
    assert "cannot write" in cli(*command, "pipe", "photos", fails=True)
    assert Path("pipe").is_fifo()


def test_one_training_at_a_time_for_an_output(cli):
    with work_folder("m") as folder:
        assert "another process" in cli("train", "photos", "-o", "m", *QUICK, fails=True)
        assert folder.is_dir()
    assert os.listdir() == ["photos"]


def test_a_folder_that_train_did_not_make_is_kept(cli):
    shutil.copytree("photos/down", "m.fastmeda-work")
    cli("train", "photos", "-o", "m", *QUICK)
    assert sorted(os.listdir("m.fastmeda-work")) == sorted(os.listdir("photos/down"))


def test_odd_names_keep_their_cells_and_bytes(cli, spawn):
    os.rename("photos/down", "photos/caf\udce9")
    os.rename("photos/across/0.png", "photos/across/x\r=1.png")
    cli("train", "photos", "-o", "m", "-q", *QUICK)  # pytest-xdist cannot pass on a log that holds the name
    strict = {"text": False, "env": os.environ | {"PYTHONIOENCODING": "utf-8:strict"}}
    out, _ = spawn("-m", "fastmeda", "evaluate", "m", "photos", "--report", "r.html", **strict).communicate()
    assert b"caf\xe9" in out and Path("r.html").exists()
    rows = list(csv.reader(io.StringIO(cli("predict", "m", "photos/across"), newline="")))
    assert (len(rows), rows[-1][0]) == (9, "photos/across/x\r=1.png")


def test_a_trained_model_offers_no_settings_and_needs_no_labels(cli):
    assert all("--set NAME" not in cli(command, "--help") for command in ("predict", "evaluate", "rank"))
    cli("train", "photos", "-o", "m", *QUICK)
    Path("t.csv").write_text("path,x,y\nphotos/down/0.png,3,4\n")
    assert ",down," in cli("predict", "m", "t.csv", "--seed", 1)


def test_names_stay_apart_in_a_run(cli):
    for old, new in zip(CLASSES, ["a b", "a_b", "#c d"], strict=True):
        os.rename(f"photos/{old}", f"photos/{new}")
    cli("train", "photos", "-o", "m", *QUICK)
    lines = [line.split() for line in cli("rank", "m", "photos", "--format", "trec").splitlines()]
    assert {cells[0] for cells in lines} == {"a%20b", "a_b", "%23c_d"}
    assert len({cells[2] for cells in lines}) == 24
    assert "photos/a b/0.png" in cli("rank", "m", "photos")


@pytest.mark.parametrize("stratum", ["", "1 "])
def test_score_takes_the_topics_that_trec_eval_takes(cli, stratum):
    run = {topic: {"x": 2.0, "y": 1.0} for topic in ("hit", "none", "unjudged")}
    judged = {"hit": {"x": 0, "y": 1}, "none": {"x": 0}, "absent": {"x": 1}}
    Path("run").write_text("# mine\n" + "".join(f"{t} Q0 {d} 0 {s} tag more\n" for t in run for d, s in run[t].items()))
    Path("qrels").write_text("#\n" + "".join(f"{t} 0 {d} {stratum}{r}\n" for t in judged for d, r in judged[t].items()))
    expected = pytrec_eval.RelevanceEvaluator(judged, {"map"}).evaluate(run)
    found = json.loads(cli("score", "run", "qrels", "--json"))
    assert {t: each["map"] for t, each in found["per_class"].items()} == {t: e["map"] for t, e in expected.items()}
    assert (found["map"], found["without_positives"]) == (0.25, ["none", "unjudged"])
    assert json.loads(cli("score", "run", "qrels", "--json", "--complete"))["map"] == pytest.approx(0.5 / 3)
