import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastmeda as fm
from tests.samples import stripes


@pytest.mark.parametrize("name", fm.METHODS)
def test_each_method_learns_saves_and_ignores_threads(name, data, tmp_path):
    # Words that each fit one kind of stripe would leave VLAD's residuals nothing to say about the kind.
    small = {"step": 6} | ({"n_words": 1} if name == "vlad" else {})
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


@pytest.mark.parametrize("name", fm.METHODS)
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
    plain = clone(model.pipeline).fit(data.paths, data.labels)
    assert_array_equal(model.decision_function(data.paths), plain.decision_function(data.paths))


@pytest.mark.parametrize(("name", "settings", "signatures"), [("fusion", {}, 2), ("meda", {"n_bins": (3, 5, 9)}, 3)])
def test_members_share_extraction(data, monkeypatch, name, settings, signatures):
    calls, original = [], fm.DenseSIFT.apply
    monkeypatch.setattr(fm.DenseSIFT, "apply", lambda self, item: calls.append(item) or original(self, item))
    model = fm.make_method(name, **settings).fit(data.paths, data.labels)
    assert len(calls) == 2 * len(data) + 1  # the sample, its width, and the signatures
    assert len(set(model.columns_)) == signatures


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
