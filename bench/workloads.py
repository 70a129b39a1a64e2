"""Inputs for the benchmarks, from the two photographs that scikit-learn ships and from seeded generators."""

import functools

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

import fastmeda as fm


@functools.cache
def photo(width=300, height=200, which=0):
    grey = cv2.cvtColor(load_sample_images().images[which], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


@functools.cache
def sift(count):
    """Real uint8 descriptors with their positions."""
    found = fm.DenseSIFT().extract(photo(480, 320))
    return found.take(np.sort(np.random.default_rng(0).choice(len(found), count, replace=False)))


@functools.cache
def projected_sift(count, width=80):
    return fm.DescriptorPCA(width, root=True).fit_transform([sift(count)])[0].values


def clustered(count, width, dtype=np.float32):
    random = np.random.default_rng(width)
    return (
        random.normal(size=(40, width))[random.integers(40, size=count)] + random.normal(size=(count, width))
    ).astype(dtype)


def signatures(count, k=128, n_bins=10, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).dirichlet(np.full(n_bins, 5.0), (count, k)).reshape(count, -1).astype(dtype)


def labelled(count, width, classes, dtype=np.float32):
    """Rows of about unit norm, in overlapping classes that vary mostly along a few directions."""
    random, y = np.random.default_rng(0), np.arange(count) % classes
    latent = random.normal(size=(classes, 48))[y] + 1.5 * random.normal(size=(count, 48))
    X = latent.astype(np.float32) @ random.standard_normal((48, width), np.float32)
    X += 12 * random.standard_normal((count, width), np.float32)
    return (X / np.linalg.norm(X, axis=1).mean()).astype(dtype), y
