"""The dino methods against transformers, which must be installed beside PyTorch."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.datasets import load_sample_images

import fastmeda as fm

transformers = pytest.importorskip("transformers")

TARGETS = {"dino": {"float32": 3.7, "bfloat16": 1.6}, "dino-fast": {"float32": 7, "bfloat16": 3}}
PEER = Path(__file__).with_name("transformers_probe.py")


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout


@pytest.mark.parametrize("name", ["small", "with-registers-small", "base"])
def test_tokens_agree(name):
    from bench.transformers_probe import tokens

    name = f"facebook/dinov2-{name}"
    pictures = [np.asarray(Image.fromarray(photo).resize((224, 224))) for photo in load_sample_images().images]
    expected = tokens(transformers.AutoModel.from_pretrained(name), pictures)
    for picture, theirs in zip(pictures, expected, strict=True):
        exact, quick = (fm.NetworkPatches(name, precision=p).extract(picture) for p in ("float32", "int8"))
        assert_allclose(exact.summary, theirs[0], atol=5e-3)
        assert_allclose(exact.values, theirs[-256:], atol=5e-3)
        norms = np.linalg.norm(quick.values, axis=1) * np.linalg.norm(exact.values, axis=1)
        assert np.mean((quick.values * exact.values).sum(axis=1) / norms) >= 0.99


@pytest.fixture(scope="module")
def scenes(request):
    folder = request.config.getoption("--scenes")
    if not folder:
        pytest.skip("needs --scenes")
    return Path(folder, "train"), Path(folder, "test")


@pytest.fixture(scope="module")
def probes(scenes):
    """{precision: (seconds, accuracy)}. They take minutes, so both methods race the same runs."""
    found = {}
    for precision in ("float32", "bfloat16"):
        start = time.perf_counter()
        accuracy = json.loads(python(PEER, *scenes, precision))["mean_class_accuracy"]
        found[precision] = time.perf_counter() - start, accuracy
    return found


@pytest.mark.parametrize("method", TARGETS)
def test_train_and_evaluate(race, benchmark, scenes, probes, method, tmp_path):
    def ours():
        python("-m", "fastmeda", "train", scenes[0], "-o", tmp_path / "model", "--method", method)
        found = json.loads(python("-m", "fastmeda", "evaluate", tmp_path / "model", scenes[1], "--json"))
        benchmark.extra_info["accuracy"] = found["mean_class_accuracy"]

    race(ours, rounds=1, **{name: (probes[name][0], target) for name, target in TARGETS[method].items()})
    benchmark.extra_info["probes"] = probes
    assert benchmark.extra_info["accuracy"] >= probes["float32"][1] - 0.003


def test_second_start(race, tmp_path):
    paths = load_sample_images().filenames
    fm.save(fm.make_method("dino").fit(paths, ["temple", "flower"]), tmp_path / "model")
    race(lambda: python("-m", "fastmeda", "predict", tmp_path / "model", paths[0]), budget=(1.5, 1))
