"""Write small models and stores in the installed fastmeda's format, with the scores that they must keep giving.

    python -m tests.formats.write_fixtures FOLDER

It uses only names that every release has, so that it can run under the release whose files it records.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from tests.samples import CLASSES, patterns

SMALL = {"step": 6, "sizes": (3, 4), "pyramid": (1, (2, 1))}
NARROW = SMALL | {"descriptorpca__n_components": 4}
METHODS = {
    "meda": ("meda", NARROW),
    "multi-meda": ("multi-meda", NARROW),
    "bow": ("bow", NARROW | {"n_words": 6}),
    "fusion": ("fusion", NARROW | {"n_words": 6, "weights": "equal"}),
    "gaussian": ("gaussian", SMALL | {"pyramid": 1}),
    "fisher": ("fisher", NARROW | {"fisherencoder__n_components": 2}),
    "vlad": ("vlad", NARROW | {"n_words": 2}),
    "best": ("best", NARROW | {"pyramid": 1, "fisherencoder__n_components": 2, "n_words": 2, "weights": "equal"}),
    "probabilities": ("meda", NARROW | {"probability": True}),
    "letters": ("multi-meda", NARROW | {"n_bins": (3, 5), "weights": "equal"}),
    "pegasos": ("fisher", NARROW | {"fisherencoder__n_components": 2, "solver": "pegasos"}),
    "landmarks": ("meda", NARROW | {"solver": "pegasos", "n_landmarks": 6}),
    "dog": ("meda", {"descriptors": "dog", "descriptorpca__n_components": 4, "pyramid": 1, "n_bins": 3}),
    "harris": ("meda", {"descriptors": "harris", "descriptorpca__n_components": 4, "pyramid": 1, "n_bins": 3}),
    "pca-sift": ("meda", {"descriptors": "pca-sift", "n_components": 2, "pyramid": 1, "n_bins": 3}),
}


def pipelines():
    """The kinds of step that no named method has."""
    sift = [fm.DenseSIFT(6, (3, 4)), fm.DescriptorPCA(4, root=True)]
    members = [
        make_pipeline(*sift, fm.GaussianEncoder(tangent="mean"), fm.KernelSVC("rbf")),
        make_pipeline(*sift, fm.BoWEncoder(4), fm.AutoSVC(fm.KernelSVC("additive_chi2"), solver="pegasos")),
        make_pipeline(*sift, fm.MEDAEncoder(3), fm.KernelSVC("intersection")),
        make_pipeline(*sift, fm.MEDAEncoder(4), fm.KernelSVC("additive_chi2")),
    ]
    return {
        "custom-fusion": fm.LateFusion(members, weights="equal", probability=True, cv=3),
        "pipeline": make_pipeline(*sift, fm.MultiMEDAClassifier(3, form="log")),
    }


def main(folder):
    folder.mkdir(exist_ok=True)
    labels, expected = np.array(CLASSES * 4), {}
    paths = [f"{i}.png" for i in range(len(labels))]
    images = patterns(0, len(labels))
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    new_images = patterns(1, 6)
    models = {name: fm.make_method(method, **settings) for name, (method, settings) in METHODS.items()}
    for name, model in (models | pipelines()).items():
        fm.save(model.fit(paths, labels), folder / f"{name}.fmeda")
        expected[name] = model.decision_function(new_images)
        if name in (*fm.METHODS, "pipeline"):
            fm.write_store(folder / f"{name}.store", model, paths[:9], labels[:9], dtype="float16")
            (folder / f"{name}.store" / ".lock").unlink(missing_ok=True)
    np.savez_compressed(folder / "scores.npz", images=images, new_images=new_images, **expected)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    # Relative paths keep the writer's folders out of the manifests.
    with tempfile.TemporaryDirectory() as scratch, mock.patch("os.path.abspath", os.fspath):
        os.chdir(scratch)
        main(target)
