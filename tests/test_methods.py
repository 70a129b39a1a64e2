import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from fastmeda.models.recipes import NETWORK_METHODS
from tests.samples import stripes


@pytest.mark.parametrize("name", fm.METHODS)
def test_each_method_learns_saves_and_ignores_threads(name, data, tiny, tmp_path):
    # Words that each fit one kind of stripe would leave VLAD's residuals nothing to say about the kind.
    small = {"step": 6} | ({"n_words": 1} if name == "vlad" else {})
    small = {"network": tiny, "side": 98} if name in NETWORK_METHODS else small
    images = [stripes(np.random.default_rng(9), [direction]) for direction in range(3)]
    model = fm.make_method(name, n_jobs=2, **small).fit(data.paths, data.labels)
    assert_array_equal(model.predict(images), model.classes_)
    fm.save(model, tmp_path / "m")
    scores = model.decision_function(images)
    assert_array_equal(fm.load(tmp_path / "m").decision_function(images), scores)
    assert_allclose(model.decision_function(images[1:2]), scores[1:2], atol=1e-4)
    single = fm.make_method(name, n_jobs=1, **small).fit(data.paths, data.labels)
    assert_array_equal(single.encoder_.transform(images), model.encoder_.transform(images))
    assert_allclose(single.decision_function(images), scores, atol=5e-3)


@pytest.mark.parametrize("name", [name for name in fm.METHODS if name not in NETWORK_METHODS])
def test_each_method_takes_given_descriptors(name):
    random, y = np.random.default_rng(0), np.arange(24) % 2
    sets = [1000 * random.normal(size=(60, 12)) * (1 + label * (np.arange(12) < 6)) for label in y]
    assert fm.make_method(name, descriptors="given").fit(sets[:16], y[:16]).score(sets[16:], y[16:]) >= 0.75


@pytest.mark.parametrize("descriptors", ["dog", "harris", "pca-sift"])
def test_keypoint_descriptors(descriptors, data):
    model = fm.make_method("meda", descriptors=descriptors, pyramid=1).fit(data.paths, data.labels)
    assert model.score(data.paths, data.labels) > 0.9


def test_a_method_equals_its_plain_pipeline(data):
    model = fm.make_method("multi-meda").fit(data.paths, data.labels)
    steps = fm.DenseSIFT(contrast_threshold=0), fm.DescriptorPCA(36, root=True), fm.MultiMEDAClassifier(pyramid=(1, 2))
    plain = make_pipeline(*steps).fit(data.paths, data.labels)
    assert_array_equal(model.decision_function(data.paths), plain.decision_function(data.paths))


@pytest.mark.parametrize(("name", "settings", "signatures"), [("fusion", {}, 2), ("meda", {"n_bins": (3, 5, 9)}, 3)])
def test_members_share_extraction(data, monkeypatch, name, settings, signatures):
    calls, original = [], fm.DenseSIFT.apply
    monkeypatch.setattr(fm.DenseSIFT, "apply", lambda self, item: calls.append(item) or original(self, item))
    model = fm.make_method(name, **settings).fit(data.paths, data.labels)
    assert len(calls) == 2 * len(data) + 1  # the sample, its width, and the signatures
    assert len(set(model.encoder_.columns_)) == signatures


def test_inputs_that_are_not_plain_lists(data):
    model = fm.make_method("meda", random_state=np.random.RandomState(0)).fit(data)
    assert_array_equal(model.predict(iter(data.paths)), data.labels)
    picture = fm.read_image(data.paths[0], color=True)
    for call in (model.predict, model.encoder_.transform, fm.DenseSIFT().transform):
        with pytest.raises(ValueError, match="wrap a single one"):
            call(picture)


def test_letters_are_chosen_for_each_concept(table):
    data = fm.read_dataset(table)
    model = fm.make_method("multi-meda", n_bins=(2, 8)).fit(data.paths, data.labels, concepts=data.concepts)
    assert model.classes_.tolist() == data.concepts
    assert_array_equal(np.sort(model.weights_, axis=0), [[0, 0, 0], [1, 1, 1]])
    assert_array_equal(model.predict(data.paths), data.labels)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("meda", {"words": 5}, "no parameter 'words'; it has C, "),
        ("fisher", {"n_components": 5}, "fisherencoder__n_components"),
        ("meda", {"step": 0}, "step must be an integer"),
        ("meda", {"pyramid": "big"}, "pyramid"),
        ("meda", {"C": -1}, "C must be a positive"),
        ("meda", {"probability": "no"}, "true or false"),
        ("gaussian", {"form": "log"}, "no parameter 'form'"),
        ("gaussian", {"root": True}, "no parameter 'root'"),
        ("gaussian", {"sizes": 200}, "give 0 descriptors"),
        ("sift", {}, "method must be one of"),
    ],
)
def test_bad_settings_are_named(data, name, settings, message):
    with pytest.raises(ValueError, match=message):
        fm.make_method(name, **settings).fit(data.paths, data.labels)


def test_settings_are_parameters(data):
    search = GridSearchCV(fm.make_method("meda"), {"C": [1e-3, 10], "n_bins": [3]}, cv=2, error_score="raise")
    best = search.fit(data.paths, data.labels).best_estimator_
    assert search.best_params_["C"] == best.head_.leaves()[0].classifier.svm_.C
    assert best.encoder_.n_features_out_ == 5 * 36 * 3
    model = fm.make_method("fisher", fisherencoder__n_components=3)
    assert (model.get_params()["C"], model.get_params()["sizes"]) == (10, (4, 6, 8, 10))
    assert [getattr(step, "n_components", 0) for step in clone(model).design().chains[0]] == [0, 80, 3]
    with pytest.raises(ValueError, match="no parameter 'c'"):
        model.set_params(c=1)
    assert "c" not in model.get_params()


@pytest.mark.parametrize("name", fm.METHODS)
def test_a_methods_own_parameters_change_nothing(name):
    model = fm.make_method(name)
    assert repr(clone(model).set_params(**model.get_params()).design()) == repr(model.design())


def test_vlad_with_many_words_tells_residuals_apart():
    random, y = np.random.default_rng(0), np.arange(40) % 2
    centres = 10 * random.normal(size=(8, 6))
    shifts = np.where(np.arange(8) % 2, 1, -1)[:, None] * np.ones(6)  # they cancel in the mean of a set
    sets = [np.repeat(centres + shifts * (label - 0.5), 10, axis=0) + random.normal(size=(80, 6)) for label in y]
    assert fm.make_method("vlad", descriptors="given", n_words=8).fit(sets[:20], y[:20]).score(sets[20:], y[20:]) == 1
