"""Files that released versions wrote."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastmeda as fm
from fastmeda.formats import document, migrations, state
from fastmeda.models import recipes
from fastmeda.models.conversion import fitted_model
from tests.samples import CLASSES

VERSIONS = sorted((Path(__file__).parent / "formats").glob("v*"))
V1 = VERSIONS[0]
TOLERANCE = 0.02


def each(pattern):
    files = [file for version in VERSIONS for file in sorted(version.glob(pattern)) if file.name != "model.fmeda"]
    return pytest.mark.parametrize("file", files, ids=lambda file: f"{file.parent.name}-{file.stem}")


def recorded(file):
    found = np.load(file.parent / "scores.npz")
    return found["new_images"], found[file.stem]


@each("*.fmeda")
def test_models_give_their_recorded_scores(file, tmp_path):
    images, scores = recorded(file)
    model = fm.load(file)
    assert_allclose(model.decision_function(images), scores, atol=TOLERANCE)
    assert_array_equal(model.predict(images), np.array(CLASSES)[scores.argmax(axis=1)])
    fm.save(model, tmp_path / "again")
    assert_array_equal(fm.load(tmp_path / "again").decision_function(images), model.decision_function(images))


@each("*.fmeda")
def test_the_recorded_scores_notice_any_broken_member(file):
    images, scores = recorded(file)
    for number in range(len(fitted_model(fm.load(file)).head_.leaves())):
        model = fitted_model(fm.load(file))
        classifier = model.head_.leaves()[number].classifier
        svm = getattr(classifier, "svm_", classifier)
        weights = svm.coef_ if hasattr(svm, "coef_") else svm.dual_coef_
        weights *= -1
        assert abs(model.decision_function(images) - scores).max() > 3 * TOLERANCE


def test_the_first_fixture_opens():
    expected, model = np.load(V1 / "expected.npz"), fm.load(V1 / "model.fmeda")
    assert_allclose(model.predict_proba(expected["images"]), expected["probabilities"], atol=TOLERANCE)
    store = fm.FeatureStore(V1 / "store")
    assert_array_equal(store.labels, expected["labels"])
    assert_allclose(store.signatures, store.encoder.transform(expected["images"]), atol=TOLERANCE)
    assert_array_equal(fm.load(V1 / "store/method.fmeda").fit(store).predict(store), store.labels)


@each("*.store")
def test_stores_serve_their_models(file):
    store, images = fm.FeatureStore(file), np.load(file.parent / "scores.npz")["images"][:9]
    images = list(map(Image.fromarray, images))  # which turn grey as the files did
    model = fitted_model(fm.load(file.with_suffix(".fmeda")))
    assert_allclose(store.signatures, store.encoder.transform(images), atol=TOLERANCE)
    assert_allclose(model.decision_function(store), model.decision_function(images), atol=TOLERANCE)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """The fixtures' training images, in class folders."""
    monkeypatch.chdir(tmp_path)
    for i, image in enumerate(np.load(V1 / "scores.npz")["images"]):
        Path("photos", CLASSES[i % 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("photos", CLASSES[i % 3], f"{i}.png"))
    return fm.read_dataset("photos")


@pytest.fixture
def other_recipes(monkeypatch):
    """Every method becomes something that no store was written for, though methods that were alike stay so."""

    def recipe(source, settings):
        steps = [*source.steps(sizes=(5,)), fm.MEDAEncoder(), recipes.svm("chi2")]
        return recipes.member(settings, *steps)

    for name in fm.METHODS:
        monkeypatch.setitem(recipes.RECIPES, name, recipe)


@each("*.store")
def test_stores_are_updated_and_train_whatever_the_recipes_become(file, photos, cli, other_recipes):
    old = fm.FeatureStore(file)
    shutil.copytree(file, "store")
    named = ["--method", file.stem] if file.stem in fm.METHODS else []
    for options in (named, []):
        cli("encode", "photos", "-o", "store", "--dtype", "float16", *options)
        cli("train", "store", "-o", "model", "--set", "C=5", *options)
        new, model = fm.FeatureStore("store"), fm.load("model")
        assert (len(new), new.encoder_id) == (12, old.encoder_id)
        assert_array_equal(new.signatures, old.encoder.transform(photos.paths).astype(np.float16))
        assert model.score(old, old.labels) > 0.75
        assert {leaf.classifier.svm_.C for leaf in model.head_.leaves()} == {5}
    assert "step=6 and not 8" in cli(
        "encode", "photos", "-o", "store", "--dtype", "float16", "--set", "step=8", fails=True
    )


def test_an_old_store_serves_another_method_with_the_same_encoder():
    assert fm.FeatureStore(V1 / "meda.store").encoder.steps_[0].stretch is False
    store = fm.FeatureStore(V1 / "meda.store")
    assert fm.make_method("multi-meda").fit(store).score(store, store.labels) == 1
    with pytest.raises(ValueError, match="another encoder"):
        fm.make_method("bow").fit(store)


def test_old_files_open_after_a_step_gains_a_parameter(photos, monkeypatch):
    class Later(fm.DenseSIFT):
        def __init__(self, step, sizes, *, contrast_threshold, root, max_side, stretch, page, n_jobs, flip=True):
            reading = {"max_side": max_side, "stretch": stretch, "page": page, "n_jobs": n_jobs}
            super().__init__(step, sizes, contrast_threshold=contrast_threshold, root=root, **reading)
            self.flip = flip

        def apply(self, image):
            return super().apply(fm.read_image(image, color=True)[::-1] if self.flip else image)

    added = migrations.ADDED_IN_2.get("dense-sift", {})
    monkeypatch.setitem(state.CLASSES, "dense-sift", Later)
    monkeypatch.setitem(state._TAGS, Later, "dense-sift")
    monkeypatch.setitem(migrations.ADDED_IN_2, "dense-sift", added | {"flip": False})
    for name in ("gaussian", "pipeline"):
        images, scores = recorded(V1 / f"{name}.fmeda")
        model, store = fitted_model(fm.load(V1 / f"{name}.fmeda")), fm.FeatureStore(V1 / f"{name}.store")
        assert model.encoder_.steps_[0].flip is False
        assert_allclose(model.decision_function(images), scores, atol=TOLERANCE)
        assert model.score(store, store.labels) > 0.75
        folder = shutil.copytree(store.path, name)
        assert (
            fm.write_store(folder, model, photos.paths, photos.labels, dtype="float16").encoder_id == store.encoder_id
        )


@each("**/*.fmeda")
def test_migrations_give_every_parameter_a_value(file):
    """A parameter that they forgot would take today's default, which old models were not trained with."""

    def check(record):
        if record.tag not in ("pipeline", "method"):
            assert sorted(record.params) == state.CLASSES[record.tag]._get_param_names(), record.tag
        return record

    with zipfile.ZipFile(file) as archive:
        found = json.loads(archive.read("model.json"))
    records = document.from_json(found["model"], lambda _: np.zeros(0))
    document.map_records(check, migrations.migrate_model(records, found["version"]))


@pytest.mark.parametrize("name", ["meda", "multi-meda", "bow", "fusion", "gaussian", "fisher", "vlad", "best"])
def test_info_names_old_methods(cli, name):
    for kind in ("fmeda", "store"):
        facts = json.loads(cli("info", V1 / f"{name}.{kind}", "--json"))
        assert (facts["method"], facts["format_version"], facts["classes"]) == (name, 1, list(CLASSES))
