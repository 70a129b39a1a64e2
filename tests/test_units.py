"""Users' own descriptors, in any units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import fastmeda as fm

Y = np.arange(60) % 2


def events():
    """Six columns, of which two show a subpopulation that is larger in one class."""
    random = np.random.default_rng(0)
    shifted = random.random((60, 200, 1)) < np.where(Y, 0.35, 0.03)[:, None, None]
    return random.normal(size=(60, 200, 6)) + shifted * np.array([0, 0, 4, 4, 0, 0])


def with_fill(values, share, fill):
    return np.where(np.random.default_rng(1).random(values.shape) < share, fill, values)


FORMS = {
    "units": lambda x: (x * [2e4, 1e-3, 1, 0.01, 300, 5] + [1e5, 0, -7, 0, 0, 1e3]).astype("f"),
    "huge": lambda x: x * 1e200,
    "tiny": lambda x: (x * 1e-30).astype("f"),
    "offset": lambda x: x + 1e9,
    "integers": lambda x: (x * [1e6, 1e6, 20, 20, 1e3, 1e3]).astype(int),
    "constant column": lambda x: np.dstack([x, np.full((60, 200), 1e12)]),
    "rare fill": lambda x: with_fill(x, 1e-4, 1e9),
    "common fill": lambda x: with_fill(x, 0.08, -9999).astype("f"),
    "fill in new sets only": lambda x: np.vstack([x[:30], with_fill(x[30:], 0.01, 3e38)]).astype("f"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["gaussian", "meda", "bow", "fisher", "vlad"])
def test_units_do_not_decide_the_accuracy(name, form):
    small = {"bow": {"n_words": 30}, "vlad": {"n_words": 1}, "fisher": {"fisherencoder__n_components": 1}}.get(name, {})
    X = list(FORMS[form](events()))
    assert fm.make_method(name, descriptors="given", **small).fit(X[:30], Y[:30]).score(X[30:], Y[30:]) >= 0.9


def test_sift_passes_through_unchanged(data):
    sets = list(fm.KeypointSIFT("harris").transform(data.paths))
    found = fm.DescriptorScaler().fit_transform(sets)[3]
    assert found.values.dtype == np.uint8
    assert_array_equal(found.values, sets[3].values)


def test_flags_and_unusual_sets_are_kept():
    X = events()
    X[:, :, 0] = np.random.default_rng(0).random((60, 200)) < 0.0005
    scaler = fm.DescriptorScaler(True).fit(X)
    for values in (X[X[:, :, 0].sum(axis=1).argmax()], 1e4 * X[0]):
        assert_allclose(scaler.apply(values).values * scaler.units_ + scaler.offsets_, values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        fm.make_method("gaussian", descriptors="given"),
        make_pipeline(fm.GaussianEncoder(), fm.KernelSVC("linear")),
        make_pipeline(fm.DescriptorPCA(3), fm.MultiMEDAClassifier()),
    ],
    ids=["method", "encoder", "pca"],
)
def test_columns_are_matched_by_name(model, tmp_path):
    X = [pd.DataFrame(values, columns=list("abcdef")) for values in events()]
    mixed = [frame[list("fcdeab")] if i % 3 else frame for i, frame in enumerate(X)]
    fm.save(model.fit(mixed[:30], Y[:30]), tmp_path / "m")
    model = fm.load(tmp_path / "m")
    assert_array_equal(model.decision_function(mixed), model.decision_function(X))
    assert model.score(X[30:], Y[30:]) >= 0.9
    with pytest.raises(ValueError, match="has the columns .*'z'"):
        model.predict([X[0].rename(columns={"a": "z"})])
