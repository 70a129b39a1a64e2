import pickle

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_sample_image
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from fastmeda.descriptors.pca_sift import gradient_patches
from tests.samples import awkward_layouts, descriptor_set

PHOTO = cv2.cvtColor(load_sample_image("china.jpg"), cv2.COLOR_RGB2GRAY)[100:300, 50:250]
ENCODERS = [fm.MEDAEncoder(), fm.BoWEncoder(8), fm.GaussianEncoder(), fm.FisherEncoder(4), fm.VLADEncoder(4)]
EXTRACTORS = [fm.DenseSIFT(), fm.DenseColor(), fm.KeypointSIFT(), fm.KeypointSIFT("harris"), fm.PCASIFT(8)]


def test_sequences_are_lazy_and_frozen(data):
    extractor = fm.DenseSIFT()
    sets = extractor.transform([*data.paths, "missing.png"])
    count = len(sets[0])
    extractor.set_params(step=9)
    assert sets.shape == (25,)
    assert len(sets[0]) == count
    assert [part.shape for part in train_test_split(sets, test_size=5)] == [(20,), (5,)]
    assert_array_equal(pickle.loads(pickle.dumps(sets[[3, 1], ...]))[1].values, sets[1].values)
    with pytest.raises(fm.UnreadableFileError, match="missing.png"):
        sets[-1]


def test_cached_sets_equal_computed_ones(data, tmp_path):
    sets = fm.DenseSIFT().transform([np.zeros((3, 3)), *data.paths])
    encoder = fm.MEDAEncoder(pyramid=(1, "3x1")).fit(sets)
    assert_array_equal(encoder.transform(sets.cache(tmp_path / "cache")), encoder.transform(sets))
    assert_array_equal(fm.PackedDescriptors.open(tmp_path / "cache")[-1].scale, sets[-1].scale)


def test_packed_sets_are_not_copied():
    values = descriptor_set(np.random.default_rng(0), 90, 8).values
    packed = fm.PackedDescriptors(values, [0, 30, 60, 90])
    assert np.shares_memory(packed[1].values, values)
    encoder = fm.MEDAEncoder().fit(packed)
    assert_array_equal(encoder.transform(packed), encoder.transform(values.reshape(3, 30, 8)))
    with pytest.raises(ValueError, match="offsets"):
        fm.PackedDescriptors(values, [0, 91])


@pytest.mark.parametrize("extractor", EXTRACTORS, ids=repr)
def test_blank_and_tiny_images_give_finite_signatures(extractor):
    shapes = [(1, 1), (1, 80), (80, 1), (9, 9), (30, 31), (31, 31), (80, 80)]
    images = [np.full(shape, 200, np.uint8) for shape in shapes] + [PHOTO]
    for encoder in map(clone, ENCODERS):
        pipeline = make_pipeline(clone(extractor), encoder.set_params(pyramid=(1, 2))).fit(images)
        signatures = pipeline.transform(images)
        assert np.isfinite(signatures).all()
        assert not signatures[0].any()
        assert_array_equal(signatures[-1], pipeline.transform([PHOTO])[0])


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
def test_layouts_and_bad_descriptors(encoder):
    values = descriptor_set(np.random.default_rng(0), 200, 21).values
    with pytest.raises(NotFittedError):
        clone(encoder).transform([values])
    encoder = clone(encoder).fit([values])
    expected = encoder.transform([values])
    for same in [*awkward_layouts(values), *(values.astype(dtype) for dtype in "Bedl")]:
        assert_allclose(encoder.transform([same]), expected, atol=2e-3)
        assert_allclose(clone(encoder).fit_transform([same]), expected, atol=2e-3)
        assert_array_equal(same, values)
    for bad, dtype in [(np.nan, "f"), (np.inf, "f"), (-np.inf, "d")]:
        spoilt = values.astype(dtype)
        spoilt[-1, -1] = bad
        for call in (encoder.transform, clone(encoder).fit):
            with pytest.raises(ValueError, match="X contains NaN"):
                call([values, spoilt])
    for wrong, message in [([values[:, :5]], "width 5"), (values, "wrap a single")]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(wrong)
    with pytest.raises(ValueError, match="positions"):
        clone(encoder).set_params(pyramid=(1, 2)).fit([values])


@pytest.mark.parametrize("encoder", ENCODERS, ids=repr)
def test_identical_descriptors_give_finite_signatures(encoder):
    alike = np.full((50, 6), 3.3, np.float32)
    assert np.isfinite(clone(encoder).fit([alike]).transform([alike, alike[:1], alike + 1])).all()


def test_too_few_descriptors_give_the_numbers():
    with pytest.raises(ValueError, match="500 words needs at least 500 descriptors, and X gives 40"):
        fm.BoWEncoder(500).fit([np.ones((40, 3))])


def test_percentile_edges_spread_over_what_ties_leave():
    zeros_then_ramp, mostly_top = np.append(np.zeros(600), np.arange(1, 401)), np.append(np.zeros(10), np.ones(990))
    counts = fm.MEDAEncoder(5, normalize=False).fit_transform([np.c_[zeros_then_ramp, mostly_top]])
    assert counts.reshape(2, 5).tolist() == [[600, 100, 100, 100, 100], [10, 990, 0, 0, 0]]


@pytest.mark.parametrize(("gain", "offset", "width"), [(1e-12, 0, 8), (1e12, 0, 8), (1, 1000, 8), (40, 3, 1024)])
def test_gaussians_ignore_the_descriptors_scale(gain, offset, width):
    sets = np.random.default_rng(0).normal(size=(2, 50, width)).astype(np.float32)
    encoder = fm.GaussianEncoder(mean_weight=0 if offset else 8)
    plain, moved = (encoder.fit_transform(each) for each in (sets, sets * gain + offset))
    assert_allclose((plain * moved).sum(axis=1), 1, atol=1e-3)


def test_mixture_finds_planted_components():
    random = np.random.default_rng(0)
    values = np.vstack([random.normal(0, 1, (6000, 4)), random.normal(9, 2, (2000, 4))])
    encoder = fm.FisherEncoder(2).fit([values])
    order = np.argsort(encoder.weights_)
    assert_allclose(encoder.weights_[order], [0.25, 0.75], atol=0.01)
    assert_allclose(encoder.means_[order].mean(axis=1), [9, 0], atol=0.1)
    assert_allclose(encoder.variances_[order].mean(axis=1), [4, 1], rtol=0.06)


def test_appended_position_and_scale():
    found = fm.Descriptors(np.array([[0.0], [4.0]]), np.array([[-0.5, 4.5], [19.5, 9.5]]), np.array([2, 8]), (20, 10))
    assert_allclose(fm.AppendPosition().fit_transform([found])[0].values, [[0, -1, 0, -0.5], [4, 1, 1, 0.5]])


def test_keypoint_sift_is_opencvs():
    keypoints, values = cv2.SIFT.create().detectAndCompute(PHOTO, None)
    found = fm.KeypointSIFT().extract(PHOTO)
    assert_array_equal(found.values, values)
    assert_allclose(found.xy, [point.pt for point in keypoints])


def test_gradient_patches_follow_scale_and_angle():
    ramp = np.tile(np.arange(200, dtype=np.uint8), (200, 1))
    patches = gradient_patches(ramp, np.array([[100, 100, 4, 0], [100, 100, 16, 90]], np.float32)).reshape(2, 2, -1)
    assert_allclose(patches.mean(axis=2) * 39, [[1, 0], [0, -1]], atol=0.01)


def test_pca_sift_matches_keypoints_across_a_rotation():
    extractor = fm.PCASIFT().fit([PHOTO])
    upright, turned = extractor.extract(PHOTO), extractor.extract(np.rot90(PHOTO))
    nearest = ((upright.values[:, None] - turned.values) ** 2).sum(axis=2).argmin(axis=1)
    expected = np.c_[upright.xy[:, 1], 199 - upright.xy[:, 0]]
    assert upright.values.shape[1] == 36
    assert (np.linalg.norm(turned.xy[nearest] - expected, axis=1) < 2).mean() > 0.8
