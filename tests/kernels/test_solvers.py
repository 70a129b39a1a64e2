import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import fastmeda as fm
from fastmeda import reference
from tests.samples import awkward_layouts, blobs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_svm_matches_oracle_and_libsvm(isa, rng, dtype):
    X, y = blobs(rng, rng.integers(20, 90), 5, 3, noise=1.5)
    gram, C, weights = rbf_kernel(X.astype(dtype)), rng.choice([0.1, 1, 30]), {0: 3.0, 2: 0.5}
    one, two = (fm.KernelSVC("precomputed", C, class_weight=weights, tol=1e-5, n_jobs=n).fit(gram, y) for n in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    each = np.array([3, 1, 0.5])[y]
    for label in range(3):
        signs = np.where(y == label, 1, -1)
        ours = reference.dual_objective(gram[np.ix_(one.support_, one.support_)], one.dual_coef_[label])
        assert ours == pytest.approx(reference.dual_objective(gram, reference.svm_dual(gram, signs, C * each)[0]), 1e-6)
        peer = SVC(kernel="precomputed", C=C, tol=1e-5).fit(gram, signs, each)
        theirs = reference.dual_objective(gram[np.ix_(peer.support_, peer.support_)], peer.dual_coef_[0])
        assert ours == pytest.approx(theirs, 1e-6)
        assert_allclose(one.decision_function(gram)[:, label], peer.decision_function(gram), atol=1e-3)


def test_svm_checks_all_of_many_narrow_rows():
    X, y = blobs(np.random.default_rng(0), 2000, 256, 2)
    with pytest.raises(ValueError, match=r"square matrix.*2000, 256"):
        fm.KernelSVC("precomputed").fit(X, y)
    X[1001, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fm.KernelSVC().fit(X, np.zeros((2000, 2)))


def test_svm_ends_on_an_indefinite_matrix(isa, rng):
    noise = rng.normal(size=(50, 50))
    assert np.isfinite(fm.KernelSVC("precomputed").fit(noise + noise.T, np.arange(50) % 3).dual_coef_).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_paper_rule_matches_oracle(isa, rng, dtype):
    width, classes = rng.choice([1, 7, 100, 1100, 4500]), rng.choice([3, 13, 50])
    X, y = blobs(rng, 130, width, classes)
    order, alpha = rng.permutation(130), rng.choice([1e-6, 1e-2])
    X, y = (X[order] / np.sqrt(width)).astype(dtype), y[order]
    one, two = (fm.PegasosSVC(alpha, 3, rule="paper", shuffle=False, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    for label in (0, classes // 2, classes - 1):
        w, b = reference.pegasos(X, np.where(y == label, 1, -1), alpha, 3)
        assert_allclose(np.append(one.coef_[label], one.intercept_[label]), np.append(w, b), atol=2e-5)


def test_every_float16_is_read_exactly(isa):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = np.vstack([values[np.isfinite(values)], np.zeros(np.isfinite(values).sum(), np.float16)])
    model = fm.PegasosSVC(1e-30, 1, rule="paper", shuffle=False).fit(X, [1, 0])
    assert_array_equal(model.coef_[0], X[0].astype(np.float32))


@pytest.mark.parametrize("model", [fm.PegasosSVC(), fm.KernelSVC("linear"), fm.KernelSVC("rbf")], ids=repr)
def test_layouts_and_bad_values(isa, model):
    X, y = blobs(np.random.default_rng(0), 60, 21, 3)
    X = np.rint(20 * X + 128).clip(0, 255)
    expected = model.fit(X, y).decision_function(X)
    for same in [*awkward_layouts(X), X.astype(np.uint8), X.astype(np.float16)]:
        assert_allclose(model.fit(same, y).decision_function(same), expected, atol=1e-4)
        assert_array_equal(same, X)
    for bad in (np.nan, np.inf):
        for dtype in (np.float16, np.float32):
            spoilt = X.astype(dtype)
            spoilt[37, 20] = bad
            with pytest.raises(ValueError, match="X contains NaN"):
                model.fit(X, y).predict(spoilt)
            with pytest.raises(ValueError, match="X contains NaN"):
                model.fit(spoilt, y)
