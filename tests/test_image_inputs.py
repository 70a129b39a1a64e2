"""Tiny images, things that are not images, and what a job says about its images."""

import logging

import numpy as np
import pytest
from PIL import Image

import fastmeda as fm
from fastmeda._core.progress import with_progress
from fastmeda.models.recipes import RECIPES
from tests.samples import patterns, stripes

LABELS = np.arange(12) % 3


@pytest.mark.parametrize("name", RECIPES)
def test_20_pixel_images_train(name):
    random = np.random.default_rng(0)
    labels = np.arange(45) % 3
    train, test = ([stripes(random, [label], (20, 20)) for label in labels] for _ in range(2))
    assert fm.make_method(name).fit(train, labels).score(test, labels) > 0.7


def test_a_lone_pillow_image():
    picture = Image.fromarray(patterns(0, 1)[0])
    model = fm.make_method().fit(patterns(0, 12), LABELS)
    for call in (model.predict, fm.DenseSIFT().transform, fm.PCASIFT().fit):
        with pytest.raises(ValueError, match="wrap a single one in a list"):
            call(picture)


def test_descriptor_sets_are_not_taken_for_images():
    random = np.random.default_rng(0)
    sift = [fm.DenseSIFT().extract(image) for image in patterns(0, 12, side=64)]
    for sets in (
        sift,
        [found.values for found in sift],
        [fm.KeypointSIFT().extract(image).values for image in patterns(0, 12)],
        [random.normal(size=(100 + i, 64)) for i in range(12)],
        [random.gamma(1, 30, (100 + i, 8)) for i in range(12)],
        random.normal(size=(12, 196, 384)) + random.normal(size=384),
    ):
        with pytest.raises(ValueError, match='descriptors="given"'):
            fm.make_method().fit(sets, LABELS)


@pytest.mark.parametrize("period", [2, 3, 4, 8, 13])
def test_stripes_and_noise_are_images(period):
    random = np.random.default_rng(0)
    wave = 50 * np.cos(2 * np.pi * np.arange(128) / period)
    for images in (
        [random.normal(128, 15, (90 + i, 128)) + wave for i in range(8)],
        [stripes(random, [i % 3], (90 + i, 128)) for i in range(8)],
        random.random((8, 128, 128)),
        random.random((8, 90, 128)),
        np.zeros((8, 90, 128)),
    ):
        assert len(fm.DenseSIFT().transform(images)) == 8


def test_one_line_for_each_remark(tmp_path, caplog):
    images = [*patterns(0, 8), *[np.zeros((4, 4), np.uint8)] * 2, *patterns(1, 2, side=100)]
    paths = [tmp_path / f"{i:02}.png" for i in range(12)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    with caplog.at_level(logging.INFO, "fastmeda"):
        model = fm.make_method("best", max_side=64).fit(paths, LABELS)
        for _ in with_progress([paths], 12, "Parts"):
            model.predict(paths[:9])
            model.predict(paths[9:])
    lines = [message.split(";")[0] for message in caplog.messages if "such as" in message]
    assert lines == 2 * [
        f"2 images gave no descriptors, such as {paths[8]}",
        f"2 images shrunk to 64 pixels on the longer side, such as {paths[10]} (100x100)",
    ]
