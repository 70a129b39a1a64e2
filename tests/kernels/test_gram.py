import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise

from fastmeda import kernels, reference
from tests.samples import awkward_layouts, histograms

KERNELS = [
    ("chi2_kernel", {"gamma": 0.3}),
    ("additive_chi2_kernel", {}),
    ("intersection_kernel", {}),
    ("multi_meda_kernel", {}),
    ("multi_meda_kernel", {"interaction": 0.2}),
    ("multi_meda_kernel", {"order": 1}),
    ("multi_meda_kernel", {"order": 3}),
    ("multi_meda_kernel", {"form": "log", "gamma": 0.3}),
    ("multi_meda_kernel", {"form": "joint", "gamma": 0.01}),
]


def with_letters(name, params, n_bins):
    return params | {"n_bins": n_bins} if name == "multi_meda_kernel" else params


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "params"), KERNELS)
def test_matches_oracle(isa, rng, dtype, name, params):
    k, n_bins = int(rng.choice([3, 4, 9, 37])), int(rng.choice([2, 5, 10, 33]))
    X, Y = (histograms(rng, rng.choice([1, 5, 33, 70]), k, n_bins, dtype) for _ in "XY")
    X[0, :n_bins] = 0
    params, tolerance = with_letters(name, params, n_bins), 3e-5 if dtype == np.float32 else 1e-10
    for other in (Y, None):
        one, two = (getattr(kernels, name)(X, other, n_jobs=threads, **params) for threads in (1, 2))
        assert one.dtype == dtype
        assert_array_equal(one, two)
        assert_allclose(one, getattr(reference, name)(X, other, **params), rtol=tolerance, atol=1e-30)
    assert_allclose(one, one.T, rtol=1e-14)


@pytest.mark.parametrize(("name", "params"), KERNELS)
def test_stripes_to_a_memory_map(isa, tmp_path, monkeypatch, name, params):
    X, params = histograms(np.random.default_rng(0), 150, 6, 4, np.float32), with_letters(name, params, 4)
    whole = getattr(kernels, name)(X, n_jobs=1, **params)
    monkeypatch.setattr("fastmeda.kernels.gram._STRIPE_TERMS", 1)
    out = np.lib.format.open_memmap(tmp_path / "gram.npy", "w+", np.float32, (150, 150))
    assert getattr(kernels, name)(X, out=out, n_jobs=2, **params) is out
    assert_array_equal(np.load(tmp_path / "gram.npy"), whole)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_chi2_matches_scikit_learn_at_any_scale(isa, rng, scale):
    X, Y = (scale * histograms(rng, 20, 7, 9) for _ in "XY")
    found = kernels.chi2_kernel(X.astype(np.float32), Y.astype(np.float32), 1 / scale)
    assert_allclose(found, pairwise.chi2_kernel(X, Y, 1 / scale), rtol=1e-5)
    assert_allclose(kernels.additive_chi2_kernel(X, Y), pairwise.additive_chi2_kernel(X, Y), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [256, 333, 1800])
def test_chi2_of_large_matrices_is_accurate_for_near_and_far_rows(isa, dtype, width):
    random = np.random.default_rng(width)
    X = random.gamma(2, size=width) * (1 + np.geomspace(1e-4, 30, 70)[:, None] * random.random((70, width)))
    X[::3, random.random(width) < 0.5] = 0
    X[5], X[6], X[7:9] = 0, X[4], X[7:9] * 1e-12
    X = X.astype(dtype)
    expected = pairwise.additive_chi2_kernel(X.astype(float))
    found = kernels.additive_chi2_kernel(X, n_jobs=1)
    assert_allclose(found, expected, rtol=2e-5 if dtype == np.float32 else 1e-12)
    assert_array_equal(found, found.T)
    assert_array_equal(kernels.additive_chi2_kernel(X[3:], X[:40].copy(), n_jobs=2), found[3:, :40])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [7, 300])
@pytest.mark.parametrize("scales", [[1], [1e-2, 1, 1e3], [1e-25, 1e-9, 1, 1e9, 1e25]], ids=["one", "near", "far"])
@pytest.mark.parametrize("kernel", [kernels.additive_chi2_kernel, kernels.chi2_kernel])
def test_chi2_of_a_row_does_not_depend_on_its_batch(isa, dtype, width, scales, kernel):
    random = np.random.default_rng(width)
    X = random.gamma(0.3, size=(70, width)) * (random.random((70, width)) < 0.6) / width
    X = (X * random.choice(scales, (70, 1))).astype(dtype)
    X[3] = 0
    whole = kernel(X)
    assert_allclose(whole, getattr(reference, kernel.__name__)(X), rtol=1e-4, atol=1e-37)
    for rows in (slice(0, 1), slice(3, 4), slice(2, 7), slice(10, 30), slice(25, 70)):
        assert_array_equal(kernel(X[rows], X), whole[rows])
        assert_array_equal(kernel(X, X[rows]), whole[:, rows])  # a few columns are computed as rows
        assert_array_equal(kernel(X[rows]), whole[rows, rows])


def test_eq7_is_the_rbf_kernel_on_the_joint_histogram(isa, rng):
    X = histograms(rng, 12, 4, 5)
    joint = np.array([reference.joint_histogram(row, 5) for row in X])
    expected = pairwise.rbf_kernel(joint, gamma=0.2 * 5**4)
    assert_allclose(kernels.multi_meda_kernel(X, n_bins=5, form="joint", gamma=0.2), expected, rtol=1e-9)


@pytest.mark.parametrize("params", [{}, {"form": "log", "gamma": 0.01}, {"form": "joint"}, {"order": 200}])
def test_extreme_signatures_stay_in_range(isa, params):
    X = np.eye(10, dtype=np.float32)[np.random.default_rng(0).integers(0, 10, (6, 640))].reshape(6, -1)
    X = np.vstack([X, histograms(np.random.default_rng(1), 4, 640, 10, np.float32), np.zeros((1, 6400), np.float32)])
    gram = kernels.multi_meda_kernel(X, X.copy(), n_bins=10, **params)
    assert ((gram >= 0) & (gram <= 1 + 1e-4)).all()
    assert_allclose(gram.diagonal(), 1, atol=1e-3)


def test_log_form_survives_products_below_float32(isa):
    X = np.random.default_rng(0).dirichlet(np.full(10, 0.5), (5, 400)).reshape(5, -1).astype(np.float32)
    params = {"n_bins": 10, "form": "log", "gamma": 1e-3}
    assert_allclose(kernels.multi_meda_kernel(X, **params), reference.multi_meda_kernel(X, **params), rtol=1e-5)


def test_product_form_is_positive_semi_definite(rng):
    gram = kernels.multi_meda_kernel(histograms(rng, 60, 8, 3), n_bins=3, interaction=rng.uniform(0.1, 1))
    assert np.linalg.eigvalsh(gram)[0] > -1e-10


@pytest.mark.parametrize("wrong", [2, 5, 6, 12, 20, 7])
@pytest.mark.parametrize("cell_sizes", [(1, 1, 1), (60, 0, 17)])
def test_wrong_number_of_letters_is_refused(wrong, cell_sizes):
    X = np.hstack([size * histograms(np.random.default_rng(size), 9, 12, 10) for size in cell_sizes])
    assert kernels.multi_meda_kernel(X, n_bins=10).shape == (9, 9)
    with pytest.raises(ValueError, match="n_bins"):
        kernels.multi_meda_kernel(X, n_bins=wrong)


@pytest.mark.parametrize(("name", "params"), KERNELS)
def test_layouts_and_bad_values(isa, name, params):
    function, params = getattr(kernels, name), with_letters(name, params, 5)
    X = np.rint(60 * histograms(np.random.default_rng(0), 9, 7, 5, np.float32))
    expected = function(X, X[:4], **params)
    for same in [*awkward_layouts(X), X.astype(np.uint8), X.astype(np.float16)]:
        assert_array_equal(function(same, same[:4], **params), expected)
    assert function(X[:0], X, **params).shape == (0, 9)
    for bad in (np.nan, np.inf, -1):
        Y = X.copy()
        Y[-1, -1] = bad
        with pytest.raises(ValueError, match="Y"):
            function(X, Y, **params)
    with pytest.raises(ValueError, match="width"):
        function(X, X[:, :30], **params)
