"""Write a small model with every kind of step, and a store, in the current format version."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from fastmeda._core.model_file import VERSION
from PIL import Image
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from tests.samples import CLASSES, stripes

folder = Path(__file__).parent / f"v{VERSION}"
folder.mkdir()
random, labels = np.random.default_rng(0), np.array(CLASSES * 3)
images = np.array([stripes(random, [i % 3], (40, 44)) for i in range(9)])
sift = [fm.DenseSIFT(sizes=(3, 4)), fm.DescriptorPCA(4, root=True)]
members = [
    [*sift, fm.MultiMEDAClassifier(3, pyramid=(1, (3, 1)))],
    [*sift, fm.AppendPosition(), fm.GaussianEncoder(tangent="mean"), fm.KernelSVC("linear")],
    [*sift, fm.FisherEncoder(2), fm.KernelSVC("rbf")],
    [*sift, fm.BoWEncoder(4), fm.AutoSVC(fm.KernelSVC("additive_chi2"), solver="pegasos")],
    [fm.DenseColor(), fm.VLADEncoder(2), fm.PegasosSVC()],
    [fm.KeypointSIFT("harris"), fm.MEDAEncoder(2), fm.AutoSVC(fm.KernelSVC("chi2"), solver="pegasos", n_landmarks=3)],
    [fm.PCASIFT(2, detector="harris"), fm.MEDAEncoder(2), fm.KernelSVC("intersection")],
]
# Keypoints vary with OpenCV's version, so their members count for little.
model = fm.LateFusion([make_pipeline(*m) for m in members], weights=[1] * 5 + [0.02] * 2, probability=True, cv=3)
fm.save(model.fit(images, labels), folder / "model.fmeda")
np.savez_compressed(folder / "expected.npz", images=images, labels=labels, probabilities=model.predict_proba(images))

# Relative paths keep this machine's folders out of the manifest.
with tempfile.TemporaryDirectory() as scratch, mock.patch("os.path.abspath", os.fspath):
    os.chdir(scratch)
    for i, image in enumerate(images):
        Image.fromarray(image).save(f"{i}.png")
    method = fm.ImageClassifier(make_pipeline(*members[1]))
    fm.write_store(folder / "store", method, [f"{i}.png" for i in range(9)], labels)
(folder / "store" / ".lock").unlink(missing_ok=True)
