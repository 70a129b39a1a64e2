import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmeda as fm
from fastmeda import reference
from tests.samples import blobs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "classes", "alpha"), [(7, 3, 1e-2), (100, 13, 1e-4), (1100, 50, 1e-3)])
def test_default_rule_matches_oracle(isa, dtype, width, classes, alpha):
    random = np.random.default_rng(width)
    X, y = blobs(random, 130, width, classes)
    order = random.permutation(130)
    X = (5 * X[order] + 3).astype(dtype)
    y = y[order]
    one, two = (fm.PegasosSVC(alpha, 3, shuffle=False, class_weight={0: 2.0}, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    rounds = 3 * np.split(np.arange(130), range(24, 130, 24))  # so few rows are averaged every 24 steps
    for label in (0, classes // 2, classes - 1):
        w, b = reference.averaged_pegasos(X, np.where(y == label, 1, -1), alpha, rounds, np.where(y == 0, 2, 1))
        assert_allclose(one.coef_[label], w, atol=1e-5 * abs(w).max())
        assert_allclose(one.intercept_[label], b, atol=1e-5)
