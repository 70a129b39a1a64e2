"""Image files through each interface, from one thumbnail to camera photos. None may be slower than its peer."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import fastmeda as fm
from bench import peers, workloads

SIDES = {"32x32": (32, 32), "vga": (640, 480), "12mp": (4000, 3000)}
# The command's peer pays for starting Python too.
PEER_SCRIPT = """
import glob, sys
from sklearn.svm import SVC
from bench.peers import gaussian_pipeline
paths = sorted(glob.glob(sys.argv[1] + "/*/*"))
SVC(kernel="linear", C=10).fit([gaussian_pipeline(path) for path in paths], [path.split("/")[-2] for path in paths])
"""


@pytest.fixture(scope="module", params=SIDES)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    for which in (0, 1):
        (folder / str(which)).mkdir()
        for i in range(6):
            image = np.roll(255 * workloads.photo(*SIDES[request.param], which), i, axis=1).astype(np.uint8)
            cv2.imwrite(str(folder / str(which) / f"{i}.jpg"), cv2.applyColorMap(image, cv2.COLORMAP_BONE))
    return folder


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def peer_model(photos):
    return SVC(kernel="linear", C=10).fit([*map(peers.gaussian_pipeline, photos.paths)], photos.labels)


def test_read_image(race, folder):
    path = str(folder / "0" / "0.jpg")
    assert abs(fm.read_image(path, max_side=480) - peers.opencv_image(path)).mean() < 0.01
    race(lambda: fm.read_image(path, max_side=480), opencv=(lambda: peers.opencv_image(path), 1))


@pytest.mark.parametrize("interface", ["pipeline", "method"])
def test_fit(race, folder, interface):
    photos, model = fm.read_dataset(folder), fm.make_method("gaussian")
    if interface == "pipeline":
        model = make_pipeline(fm.DenseSIFT(4, (3, 5, 8, 12)), fm.GaussianEncoder((1, 2, 4)), fm.KernelSVC("linear"))
    race(lambda: model.fit(photos.paths, photos.labels), vlfeat_numpy=(lambda: peer_model(photos), 1))
    assert model.score(photos.paths, photos.labels) == 1


def test_predict_one(race, folder):
    photos = fm.read_dataset(folder)
    ours, theirs, path = fm.make_method("gaussian").fit(photos), peer_model(photos), photos.paths[0]
    assert ours.predict([path]) == theirs.predict([peers.gaussian_pipeline(path)])
    race(lambda: ours.predict([path]), vlfeat_numpy=(lambda: theirs.predict([peers.gaussian_pipeline(path)]), 1))


def test_train_command(race, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    race(
        lambda: python("-m", "fastmeda", "train", folder, "-o", tmp_path / "model", "--threads", 1),
        vlfeat_numpy=(lambda: python("-c", PEER_SCRIPT, folder), 1),
    )
    photos = fm.read_dataset(folder)
    assert fm.load(tmp_path / "model").score(photos.paths, photos.labels) == 1


def test_help(race):
    race(lambda: python("-m", "fastmeda", "--help"), budget=(0.3, 1))
