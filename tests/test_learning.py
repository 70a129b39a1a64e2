"""Uneven classes, rare concepts, groups, weights, and scikit-learn's conventions."""

import shutil

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, precision_recall_fscore_support
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import fastmeda as fm
from fastmeda.tasks.labels import read_task
from tests.samples import blobs

WIDTH = 24
CENTRES = np.random.default_rng(0).normal(size=(6, WIDTH))


def sets_of(random, shown, apart=0.3):
    """Sets whose means show the classes or concepts, among much noise. `shown` is (n, up to 6)."""
    means = apart * shown @ CENTRES[: shown.shape[1]] + 0.45 * random.normal(size=(len(shown), WIDTH))
    return list((means[:, None] + random.normal(size=(len(shown), 30, WIDTH))).astype(np.float32))


def classes_of(seed, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    return sets_of(np.random.default_rng(seed), np.eye(len(counts))[y]), y


def method(**settings):
    return fm.make_method("gaussian", descriptors="given", mean_weight=30, **settings)


@pytest.mark.parametrize("settings", [{}, {"solver": "pegasos"}, {"probability": True}], ids=str)
@pytest.mark.parametrize("counts", [(150, 150, 20, 20, 5, 5), (150, 6), (6, 150), (150, 150, 2, 1)], ids=str)
def test_rare_classes_are_found(counts, settings):
    train, (test, truth) = classes_of(1, counts), classes_of(2, [100] * len(counts))
    plain, model = method(balance=False, **settings).fit(*train), method(**settings).fit(*train)
    assert model.score(test, truth) > plain.score(test, truth) + 0.03
    assert min(fm.metrics.class_accuracies(truth, model.predict(test)).values()) > 0.03
    if "probability" in settings:
        assert_array_equal(model.predict_proba(test).argmax(axis=1), model.predict(test))


def test_even_classes_cost_nothing(monkeypatch):
    monkeypatch.setattr("fastmeda.svm.kernel_svc.out_of_fold_scores", None)
    X, y = classes_of(1, [20, 20, 21])
    assert_array_equal(method().fit(X, y).decision_function(X), method(balance=False).fit(X, y).decision_function(X))


@pytest.mark.parametrize("counts", [(1, 1), (1, 1, 1), (9, 1), (1, 9), (9, 1, 1), (2, 1, 1)], ids=str)
@pytest.mark.parametrize("name", ["gaussian", "fusion"])
def test_classes_of_one_image_train(name, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    X = sets_of(np.random.default_rng(0), np.eye(len(counts))[y], apart=3)
    settings = {"n_words": 8} if name == "fusion" else {}
    model = fm.make_method(name, descriptors="given", probability=True, C=(1, 10), **settings).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_class_weights_still_tilt_a_named_method():
    train, (test, _) = classes_of(1, [60, 60]), classes_of(2, [200, 200])
    even, tilted = (method(class_weight=w).fit(*train).predict(test).mean() for w in (None, {1: 8.0}))
    assert tilted > even + 0.05


@pytest.mark.parametrize("solver", ["exact", "pegasos"])
def test_rare_concepts_get_their_tags(solver):
    random = np.random.default_rng(0)
    Y, truth = (random.random((2, 500, 4)) < [0.15, 0.08, 0.04, 0]) * 1
    X, test = sets_of(random, Y, 0.25), sets_of(random, truth, 0.25)
    plain, model = (method(solver=solver, balance=balance).fit(X, Y) for balance in (False, True))
    before, after = (
        precision_recall_fscore_support(truth[:, :3], each.predict(test)[:, :3], average="macro")
        for each in (plain, model)
    )
    assert after[1] > before[1] + 0.05  # recall
    assert after[2] > before[2]  # F1
    assert not model.predict(test)[:, 3].any()
    assert_array_equal(model.predict(test), model.decision_function(test) > 0)


def test_plentiful_examples_need_one_fold():
    y = np.arange(4000) % 2
    assert np.bincount(read_task(y, y).enough_folds(5, 0) + 1).tolist() == [3200, 800]
    y[:10] = 2
    assert np.bincount(read_task(y, y).enough_folds(5, 0)).tolist() == [800] * 5


def shots(parts=40, each=4):
    """Several nearly equal sets of each part, with labels that no set shows."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(parts), each)
    sets = random.normal(size=(parts, 40, 8))[groups] + 0.01 * random.normal(size=(len(groups), 40, 8))
    return list(sets), groups % 2, groups


@pytest.mark.parametrize(
    "cv", [5, KFold(4, shuffle=True, random_state=0), GroupKFold(4), ShuffleSplit(3, random_state=0)], ids=repr
)
def test_inner_splits_keep_groups_whole(cv, tmp_path):
    X, y, groups = shots()
    model = fm.LateFusion([method(), fm.make_method("meda", descriptors="given")], cv=cv)
    assert model.fit(X, y, groups=[f"part {group}" for group in groups]).member_quality_.max() < 0.75
    fm.save(model, tmp_path / "m")
    assert repr(fm.load(tmp_path / "m").cv) == repr(cv)


def test_inner_splits_leak_without_groups_but_never_through_copies():
    X, y, _ = shots()
    model = fm.LateFusion([method()])
    assert model.fit(X, y).member_quality_[0] > 0.9
    assert model.fit(X[::4] * 4, list(y[::4]) * 4).member_quality_[0] < 0.75


def test_a_splitter_that_leaves_samples_out_is_refused():
    with pytest.raises(ValueError, match="cv must train on all"):
        fm.KernelSVC(C=[1, 2], cv=TimeSeriesSplit(3)).fit(np.eye(8), np.arange(8) % 2)


@pytest.mark.parametrize("layout", ["classes", "counted", "mixed groups", "concepts"])
def test_outer_splits_keep_groups_and_copies_whole(tmp_path, layout):
    X, y, groups = shots(12, 3)
    paths = [str(tmp_path / f"{i}.npy") for i in range(len(X))]
    for path, values in zip(paths, X, strict=True):
        np.save(path, values)
    shutil.copy(paths[0], paths[6])  # joins parts 0 and 2
    labels = {"mixed groups": np.arange(36) % 2, "concepts": np.eye(2)[y]}.get(layout, y)
    data = fm.Dataset(paths, labels, groups=groups)
    for train, test in fm.random_splits(data, 20, 5 if layout == "counted" else None):
        assert not {0 if g == 2 else g for g in train.groups} & {0 if g == 2 else g for g in test.groups}
        assert len(train) == 10 if layout == "counted" else len(train) + len(test) == 36 and 12 <= len(train) <= 24


def test_a_fixed_split_that_leaks_is_named(data, caplog):
    fm.compare({"meda": fm.make_method("meda")}, [(data, data.take([3, 9]))])
    assert "2 test files" in caplog.text


def test_groups_and_weights_pass_through_a_store(tmp_path):
    X, y, groups = shots()
    paths = [tmp_path / f"{i}.npy" for i in range(len(X))]
    for path, values in zip(paths, X, strict=True):
        np.save(path, values)
    model, weights = fm.LateFusion([method()]), 1.0 * (groups > 3)
    store = fm.write_store(tmp_path / "s", model, paths, y, groups=groups, sample_weight=weights)
    with pytest.raises(ValueError, match="would lose its groups"):
        fm.write_store(tmp_path / "s", model, paths, y)
    with pytest.raises(ValueError, match="groups must have one value"):
        fm.write_store(tmp_path / "s", model, paths, y, groups=groups[1:])
    expected = clone(model).fit(X, y, weights, groups=groups)
    assert_allclose(model.fit(store).decision_function(X), expected.decision_function(X), atol=1e-3)


def test_sample_weights_are_libsvms():
    X, y = blobs(np.random.default_rng(0), 80, 4, 2, noise=2)
    weights = np.random.default_rng(1).integers(0, 4, 80)
    ours, theirs = (cls(C=1, gamma=0.1, tol=1e-6).fit(X, y, sample_weight=weights) for cls in (fm.KernelSVC, SVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [method(), method(solver="pegasos"), fm.ImageClassifier(make_pipeline(fm.GaussianEncoder(), LogisticRegression()))],
    ids=["exact", "pegasos", "foreign"],
)
def test_samples_of_weight_zero_are_not_learnt(model):
    y = np.arange(90) % 2
    X, wrong = sets_of(np.random.default_rng(0), np.eye(2)[y], apart=1), np.arange(90) >= 30
    assert clone(model).fit(X, y ^ wrong, sample_weight=~wrong).score(X, y) > 0.95


@pytest.mark.parametrize("given_to", ["exact", "online"])
@pytest.mark.parametrize("solver", ["exact", "pegasos"])
def test_class_weights_reach_the_solver_that_runs(given_to, solver):
    X, y = blobs(np.random.default_rng(0), 40, 3, 2)
    model = fm.AutoSVC(fm.KernelSVC("linear"), fm.PegasosSVC(), solver=solver)
    assert model.set_params(**{f"{given_to}__class_weight": "balanced"}).fit(X, y).svm_.class_weight == "balanced"


@pytest.mark.parametrize("width", [2, 3])
def test_concepts_in_any_form_are_scored(width, tmp_path):
    X = np.random.default_rng(0).normal(size=(80, width))
    frame = pd.DataFrame(X > 0, columns=["sea", "sky", "sun"][:width])
    fm.save(fm.KernelSVC("linear", 1000).fit(X, frame), tmp_path / "m")
    model = fm.load(tmp_path / "m")
    assert model.classes_.tolist() == list(frame.columns)
    unjudged = frame.astype("boolean").mask(abs(X) < 0.3)
    for y in (frame, frame.iloc[:, ::-1], np.sign(X), unjudged, unjudged.astype(float).to_numpy()):
        assert model.score(X, y) == 1
    assert get_scorer("average_precision")(model, X, frame) == 1
    assert model.score(X, ~frame) == 0


@pytest.mark.parametrize(
    "y",
    [["a", None, "b"], np.array(["a", None, "b"]), pd.Series(["a", None, "b"], dtype="string")],
    ids=lambda y: type(y).__name__,
)
def test_a_missing_label_is_named(y):
    with pytest.raises(ValueError, match="None in row 1"):
        fm.KernelSVC().fit(np.eye(3), y)


def test_auto_svc_on_a_gram_matrix_cross_validates():
    X, y = blobs(np.random.default_rng(0), 40, 9, 2, noise=0.2)
    assert cross_val_score(fm.AutoSVC(fm.KernelSVC("precomputed")), X @ X.T, y, error_score="raise").mean() == 1


def test_a_random_state_is_saved(data, tmp_path):
    model = fm.make_method("meda", random_state=np.random.RandomState(5)).fit(data)
    fm.save(model, tmp_path / "m")
    assert fm.load(tmp_path / "m").get_params()["random_state"].rand() == model.get_params()["random_state"].rand()


def test_signatures_as_data_frames(data):
    pipeline = make_pipeline(fm.DenseSIFT(), fm.DescriptorPCA(2), fm.MEDAEncoder(2)).set_output(transform="pandas")
    frame = pipeline.fit_transform(data.paths)
    assert list(frame.columns) == list(pipeline.get_feature_names_out()) == [f"medaencoder{i}" for i in range(4)]
    with sklearn.config_context(transform_output="pandas"):
        assert fm.make_method("meda").fit(data).score(data) == 1
        assert_array_equal(clone(pipeline).fit_transform(data.paths), frame)


@pytest.mark.parametrize("settings", [{}, {"solver": "pegasos"}, {"probability": True}], ids=str)
@pytest.mark.parametrize("classes", [3, 5])
@pytest.mark.parametrize("by", ["sample_weight", "class_weight"])
def test_a_class_with_no_weight_is_never_predicted(by, classes, settings):
    (X, y), (test, truth) = classes_of(1, [40] * classes), classes_of(2, [40] * classes)
    if by == "sample_weight":
        model = method(**settings).fit(X, y, sample_weight=y != 1)
    else:
        model = method(class_weight={1: 0}, **settings).fit(X, y)
    predicted = model.predict(test)
    assert 1 not in predicted
    assert np.mean((predicted == truth)[truth != 1]) > 0.7
