"""Generated inputs."""

import time

import numpy as np

import fastmeda as fm

CLASSES = ("across", "down", "slanted")


def stripes(random, directions, size=(56, 64)):
    """A noisy uint8 image with a band of stripes for each direction."""
    y, x = np.indices(size)
    waves = [(y, x, (x + y) / 1.4)[each] for each in directions]
    phase = np.choose(x * len(waves) // size[1], waves) * random.uniform(0.4, 0.6) + random.uniform(0, 6)
    return (128 + 70 * np.sin(phase) + random.normal(0, 15, size)).clip(0, 255).astype(np.uint8)


def patterns(seed, count, side=48):
    """Colour images of the three kinds of stripe in turn, with spots for keypoint detectors to find."""
    random, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    images = []
    for i in range(count):
        spots = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / 12) for a, b in random.uniform(6, side - 6, (5, 2)))
        grey = 0.5 * stripes(random, [i % 3], (side, side)) + 120 * spots
        images.append((grey[..., None] * np.roll([1, 0.8, 0.7], i)).clip(0, 255).astype(np.uint8))
    return np.array(images)


def descriptor_set(random, count, width, dtype=np.float32):
    """Whole numbers up to 255, which every dtype holds exactly."""
    values = (random.gamma(1, 30, (count, width)) + random.gamma(1, 20, (count, 1))).clip(0, 255).astype(np.uint8)
    xy = random.integers(0, (61, 47), (count, 2)).astype(np.float32)
    return fm.Descriptors(values.astype(dtype), xy, random.uniform(2, 9, count), (61, 47))


def histograms(random, count, k, n_bins, dtype=np.float64):
    chances = random.dirichlet(np.full(n_bins, 3.0), (count, k))
    return (random.multinomial(60, chances) / 60).reshape(count, -1).astype(dtype)


def blobs(random, count, width, classes, noise=1.0):
    """In class order."""
    y = np.arange(count) * classes // count
    return (random.normal(size=(classes, width))[y] + noise * random.normal(size=(count, width))).astype(np.float32), y


def awkward_layouts(array):
    frozen = array.copy()
    frozen.flags.writeable = False
    yield frozen
    yield np.asfortranarray(array)
    yield np.repeat(array, 2, axis=1)[:, ::2]
    yield np.hstack([array, array])[:, : array.shape[1]]
    yield array[::-1].copy()[::-1]
    yield array.astype(array.dtype.newbyteorder())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
