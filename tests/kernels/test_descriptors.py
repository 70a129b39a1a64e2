import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image

import fastmeda as fm
from fastmeda import reference
from tests.samples import descriptor_set

PHOTO = load_sample_image("china.jpg") / 255


def crop(rng):
    top, left, (height, width) = rng.integers(250), rng.integers(400), rng.integers(20, 90, 2)
    return PHOTO[top : top + height, left : left + width]


def test_dense_sift_matches_oracle(isa, rng):
    image, step = crop(rng).mean(axis=2), int(rng.integers(1, 9))
    sizes = tuple(rng.choice([1, 2, 3, 4, 5, 6, 8, 10], rng.integers(1, 4), replace=False))
    expected, centres = reference.dense_sift(image, step, sizes)
    one, two = (fm.DenseSIFT(step, sizes, stretch=False, n_jobs=threads).extract(image) for threads in (1, 2))
    assert_array_equal(one.values, two.values)
    assert_array_equal(one.xy, centres)
    assert (abs(one.values.astype(int) - expected) <= 1).mean() > 0.999
    assert (one.values == expected).mean() > 0.99


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 50), (50, 1), (12, 12), (13, 13), (14, 13), (30, 31), (31, 31), (32, 64)]
)
def test_dense_sift_near_the_patch_size(isa, shape):
    image = np.random.default_rng(0).random(shape)
    for sizes in [(4,), (4, 6, 8, 10)]:
        expected = reference.dense_sift(image, sizes=sizes)[0]
        assert_allclose(fm.DenseSIFT(sizes=sizes, stretch=False).extract(image).values.astype(int), expected, atol=1)


def test_root_sift_matches_oracle(isa):
    image = PHOTO[:60, :200].copy()
    image[:, :60] = 0.5
    plain = fm.DenseSIFT().extract(image).values
    assert not plain[0].any()
    assert_allclose(fm.DenseSIFT(root=True).extract(image).values, reference.root_sift(plain), atol=1e-6)


def test_dense_color_matches_oracle(rng):
    image, step, sizes = crop(rng), int(rng.integers(1, 7)), (int(rng.integers(2, 7)), 3)
    assert_allclose(
        fm.DenseColor(step, sizes, stretch=False).extract(image).values,
        reference.dense_color(image, step, sizes),
        atol=1e-3,
    )


@pytest.mark.parametrize("root", [False, True])
def test_pca_matches_oracle(isa, rng, root):
    width = int(rng.choice([3, 17, 61, 128]))
    found = descriptor_set(rng, rng.integers(200, 400), width, rng.choice([np.uint8, np.float32, np.float64]))
    kept, values = int(rng.integers(1, width)), reference.root_sift(found.values) if root else found.values
    pca = fm.DescriptorPCA(kept, root=root).fit([found])
    mean, axes = reference.pca(values, kept)
    with fm.configure(threads=1):
        projected = pca.transform([found])[0].values
    assert_allclose(projected.std(axis=0), ((values - mean) @ axes.T).std(axis=0), rtol=1e-3)
    assert_allclose(projected, (values - mean) @ pca.components_.T, atol=1e-5 * values.max())
    assert_array_equal(projected, pca.transform([found])[0].values)
