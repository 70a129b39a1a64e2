"""Pipelines as models, users' own steps, and the routes of `fit`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

import fastmeda as fm
from fastmeda.models.conversion import fitted_model

SIFT, MEDA, SVM = fm.DenseSIFT(8, (4,)), fm.MEDAEncoder(3), fm.KernelSVC("linear")
BOW = fm.BoWEncoder(5)


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([FunctionTransformer(), SIFT, MEDA, SVM], "FunctionTransformer"),
        ([SIFT, PCA(2), MEDA, SVM], "PCA"),
        ([SIFT, SVM], "KernelSVC"),
        ([SIFT], "DenseSIFT"),
        ([SIFT, MEDA], "MEDAEncoder"),
        ([SIFT, MEDA, PCA(2)], "PCA"),
        ([SIFT, MEDA, BOW, SVM], "BoWEncoder"),
        ([SIFT, fm.DenseColor(), MEDA, SVM], "DenseColor"),
        ([SIFT, make_union(MEDA, BOW), SVM], "FeatureUnion"),
        ([make_union(make_pipeline(SIFT, MEDA)), SVM], "FeatureUnion"),
        ([SIFT, fm.MultiMEDAClassifier(), SVM], "KernelSVC"),
        ([SIFT, fm.make_method("meda")], "DenseSIFT"),
        ([SIFT, GridSearchCV(fm.MultiMEDAClassifier(), {})], "GridSearchCV"),
    ],
)
def test_a_pipeline_that_is_no_model_is_refused_by_name(steps, name, data):
    for model in (fm.ImageClassifier(make_pipeline(*steps)), fm.LateFusion([make_pipeline(*steps)])):
        with pytest.raises(ValueError, match=f"its step {name} "):
            model.fit(data)


def test_a_store_does_not_drop_a_step_after_the_encoder(data, tmp_path):
    with pytest.raises(ValueError, match="its step PCA "):
        fm.write_store(tmp_path, make_pipeline(SIFT, MEDA, PCA(4)), data.paths)


@pytest.mark.parametrize(
    "steps",
    [
        [SIFT, MEDA, PCA(4, random_state=0), LogisticRegression()],
        [SIFT, "passthrough", make_pipeline(MEDA, SVM)],
        [fm.EncoderUnion([[SIFT, MEDA], [SIFT, BOW], [SIFT, MEDA]]), SVM],
        [SIFT, fm.EncoderUnion([[MEDA], [BOW]]), SVM],
        [SIFT, fm.LateFusion([make_pipeline(MEDA, SVM), fm.make_method("fusion", descriptors="given", n_words=5)])],
    ],
)
def test_a_model_equals_its_pipeline_and_predicts_in_batches(steps, data):
    pipeline = clone(make_pipeline(*steps)).fit(data.paths, data.labels)
    expected, model = pipeline.decision_function(data.paths), fm.ImageClassifier(pipeline).fit(data)
    assert isinstance(model.encoder_, fm.EncoderUnion)
    assert_allclose(model.decision_function(data), expected, atol=5e-3)
    if not isinstance(steps[-1], LogisticRegression):
        assert_allclose(fitted_model(pipeline).decision_function(data), expected, atol=1e-5)


def test_a_member_reads_columns_that_lie_apart(data):
    both = make_pipeline(fm.EncoderUnion([[SIFT, BOW], [SIFT, MEDA]]), SVM)
    fused = fm.LateFusion([make_pipeline(SIFT, MEDA, SVM), both], weights=[0, 1]).fit(data)
    alone = fm.ImageClassifier(both).fit(data).decision_function(data)
    assert_allclose(fused.decision_function(data) * fused.scales_[1], alone, atol=5e-3)


@pytest.mark.parametrize("as_union", [False, True])
def test_a_frozen_encoder_keeps_its_fit(data, tmp_path, as_union):
    encoder = fm.EncoderUnion([[SIFT, BOW]]) if as_union else clone(make_pipeline(SIFT, BOW))
    encoder.fit(data.paths[:3])
    fm.save(fm.ImageClassifier(make_pipeline(FrozenEstimator(encoder), SVM)).fit(data), tmp_path / "m")
    assert_array_equal(fm.load(tmp_path / "m").encoder_.transform(data.paths), encoder.transform(data.paths))


def test_compare_takes_plain_pipelines(data):
    results = fm.compare({"plain": make_pipeline(SIFT, MEDA, SVM)}, fm.random_splits(data, 1))
    assert fm.summarize(results["plain"])["accuracy"] == 1


def test_spellings_of_a_setting_are_one_encoder(data, tmp_path):
    store = fm.write_store(tmp_path, fm.make_method("gaussian", pyramid=(1, 2)), data.paths, data.labels)
    model = fm.make_method("gaussian", pyramid=[1, 2], scale=512.0)
    assert fm.write_store(tmp_path, model, data.paths, data.labels).encoder_id == store.encoder_id
    assert model.fit(data.take(slice(0, None, 2))).score(store, store.labels) == 1


@fm.saved_as("test-gradients")
class Gradients(fm.Extractor):
    def apply(self, image):
        pixels = fm.read_image(image)
        xy = np.indices(pixels.shape)[::-1].reshape(2, -1).T
        return fm.Descriptors(abs(np.dstack(np.gradient(pixels))).reshape(-1, 2), xy, image_size=pixels.shape[::-1])


class Means(fm.Encoder):
    def __init__(self, pyramid=(1,)):
        self.pyramid = pyramid

    def learn(self, sample):
        self.unit_ = float(sample.stacked().std())

    def cell_width(self):
        return self.n_dims_

    def encode(self, values, cells, out):
        out[:] = [values[rows].mean(axis=0) / self.unit_ for rows in cells.rows()]


def test_a_users_own_steps_make_a_model(data, tmp_path):
    model = fm.ImageClassifier(make_pipeline(Gradients(), Means((1, 2)), fm.KernelSVC())).fit(data)
    assert model.score(data, data.labels) == 1
    found = Gradients().extract(data.paths[0])
    masks = fm.reference.pyramid_cells(found.xy, found.image_size, [(1, 1), (2, 2)])
    expected = np.ravel([found.values[mask].mean(axis=0) for mask in masks]) / model.encoder_.steps_[1].unit_
    assert_allclose(model.encoder_.transform(data.paths[:1])[0], expected, rtol=1e-4)
    with pytest.raises(TypeError, match="cannot save this Means.*saved_as"):
        fm.save(model, tmp_path / "m")
    with pytest.raises(TypeError, match="abstract"):
        fm.Encoder()


def test_a_fit_that_is_not_declared_is_not_silently_lost(data, tmp_path):
    @fm.saved_as("test-undeclared")
    class Undeclared(Means):
        pass

    with pytest.raises(ValueError, match="Undeclared.unit_ is not declared"):
        fm.save(make_pipeline(Gradients(), Undeclared()).fit(data.paths), tmp_path / "m")


def test_python_resumes_a_large_fit_from_its_work_store(data, tmp_path, monkeypatch):
    expected, calls, original = fm.make_method("meda").fit(data), [], fm.DenseSIFT.apply

    def interrupted_once(self, item):
        calls.append(item)
        if len(calls) == 25 + 20:  # the sample and its width take 25
            raise KeyboardInterrupt
        return original(self, item)

    monkeypatch.setattr(fm.DenseSIFT, "apply", interrupted_once)
    monkeypatch.setattr("fastmeda.models.training._MOST_IMAGES_WITHOUT_STORE", 10)
    monkeypatch.setattr("fastmeda._core.limits.BATCH_BYTES", 4 * 4 * 1800)
    with fm.configure(work_dir=tmp_path, threads=1):
        with pytest.raises(KeyboardInterrupt):
            fm.make_method("meda").fit(data)
        resumed = fm.make_method("meda").fit(data)
    assert len(calls) == 25 + 20 + 25 + 8
    assert_allclose(resumed.decision_function(data), expected.decision_function(data), atol=1e-4)
    assert not any(file.is_dir() for file in tmp_path.iterdir())


def test_info(cli, folder, table, tmp_path):
    cli("train", folder, "-o", tmp_path / "m", "--method", "meda", "--set", "n_bins=4")
    text = cli("info", tmp_path / "m")
    for line in ["Method: +meda", "Settings: +n_bins=4", r"Classes: +3 \(across, ", "length: +720", "version: +2"]:
        assert re.search(line, text)
    cli("encode", table, "-o", tmp_path / "s", "--method", "bow", "--set", "n_words=7")
    facts = json.loads(cli("info", tmp_path / "s", "--json"))
    assert (facts["method"], facts["rows"], facts["signature_length"], len(facts["concepts"])) == ("bow", 36, 35, 3)
    assert "n_words=7" in facts["encoder"][0]
    assert facts["bytes"] == sum(file.stat().st_size for file in Path(tmp_path / "s").iterdir())
    assert "not a feature store" in cli("info", folder, fails=True)


def test_models_without_an_encoder_take_stores(data, tmp_path):
    store = fm.write_store(tmp_path, fm.make_method("meda"), data.paths, data.labels)
    model = fm.LateFusion([fm.KernelSVC("chi2"), LogisticRegression()], probability=True).fit(store)
    assert_array_equal(model.predict(store), data.labels)


def test_a_store_keeps_its_methods_settings(data, cli, tmp_path):
    method = fm.make_method("fusion", n_words=9, cv=2, random_state=3, probability=True)
    fm.write_store(tmp_path / "s", method, data.paths, data.labels)
    cli("train", tmp_path / "s", "-o", tmp_path / "m")
    assert_allclose(fm.load(tmp_path / "m").predict_proba(data), method.fit(data).predict_proba(data), atol=1e-5)
