import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmeda as fm
from fastmeda.kernels.fitted import RBF
from fastmeda.tasks.labels import read_task
from tests.samples import blobs, histograms

SOLVERS = [fm.KernelSVC(), fm.KernelSVC("linear"), fm.PegasosSVC(), fm.AutoSVC(solver="pegasos")]


def sample(*args, **options):
    return blobs(np.random.default_rng(0), *args, **options)


def checks_that_do_not_apply(model):
    reason = "as with LIBSVM, weights scale the costs, and do not reach the fitted gamma or the order of steps"
    checks = {"check_sample_weight_equivalence_on_dense_data": reason}
    if getattr(model, "kernel", "") == "chi2":
        checks["check_class_weight_classifiers"] = "it passes negative values"
    return checks


@parametrize_with_checks(
    [
        *SOLVERS,
        fm.KernelSVC("chi2"),
        fm.KernelSVC("precomputed"),
        fm.MultiMEDAClassifier(),
        fm.LateFusion([fm.KernelSVC(), fm.PegasosSVC()], probability=True),
    ],
    expected_failed_checks=checks_that_do_not_apply,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_clone_pickle_and_search(data):
    pipeline = make_pipeline(fm.DenseSIFT(), fm.DescriptorPCA(8), fm.MultiMEDAClassifier(pyramid=(1, 2)))
    search = GridSearchCV(pipeline, {"multimedaclassifier__n_bins": [3, 6]}, cv=2, error_score="raise")
    assert search.fit(data.paths, data.labels).best_score_ == 1
    assert_array_equal(pickle.loads(pickle.dumps(search.best_estimator_)).predict(data.paths), data.labels)


@pytest.mark.parametrize("model", SOLVERS, ids=repr)
@pytest.mark.parametrize("names", [["b", "a"], [7, -3], [10**12, 5, -1], ["z", "=x", "m"]])
def test_higher_scores_mean_more_likely(model, names):
    X, y = sample(90, 12, len(names), noise=0.3)
    labels = np.array(names)[y]
    model = clone(model).fit(X, labels)
    scores = model.decision_function(X)
    assert_array_equal(model.classes_[(scores > 0) * 1 if len(names) == 2 else scores.argmax(axis=1)], labels)


@pytest.mark.parametrize("model", [*SOLVERS, fm.LateFusion([fm.KernelSVC(C=[1, 10])], probability=True)], ids=repr)
def test_few_classes_and_few_images(model):
    X, y = sample(21, 30, 2, noise=0.1)
    with pytest.raises(ValueError, match="21 samples have 1 class"):
        clone(model).fit(X, np.zeros(21))
    X[0], y[0] = -X[0], 2
    assert_array_equal(clone(model).fit(X, y).predict(X), y)


@pytest.mark.parametrize("tags", [[["sea"], ["sea", "sky"], []], [["sea", "sun"], ["sea", "sky"], ["sky", "sun"]]])
def test_lists_of_tags_are_explained(tags):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        fm.KernelSVC().fit(np.eye(3), tags)


def test_settings_that_pegasos_cannot_follow_are_named(caplog):
    fm.AutoSVC(fm.KernelSVC("linear"), solver="pegasos").fit(np.eye(3), [0, 1, 2])
    assert "alpha" not in caplog.text
    fm.AutoSVC(fm.KernelSVC("linear", [1, 10]), solver="pegasos").fit(np.eye(3), [0, 1, 2])
    assert "alpha" in caplog.text
    with pytest.raises(ValueError, match="landmarks need"):
        fm.AutoSVC(fm.KernelSVC("additive_chi2"), solver="pegasos", feature_map="landmarks").fit(np.eye(3), [0, 1, 2])


def test_unjudged_samples_are_left_out():
    X, y = sample(80, 6, 4, noise=2)
    Y = np.c_[y % 2, y > 1, np.zeros(80)]
    Y[::3, 0] = np.nan
    scores = fm.KernelSVC(gamma=0.1, tol=1e-6).fit(X, Y).decision_function(X)
    judged = ~np.isnan(Y[:, 0])
    assert_allclose(
        scores[:, 0], SVC(gamma=0.1, C=10, tol=1e-6).fit(X[judged], Y[judged, 0]).decision_function(X), atol=1e-3
    )
    assert_array_equal(scores[:, 2], -1)


@pytest.mark.parametrize("model", SOLVERS[1:3], ids=repr)
@pytest.mark.parametrize("multilabel", [False, True])
def test_balanced_weights_find_the_rare_class(model, multilabel):
    y = (np.arange(600) < 40) * 1
    X, labels = np.random.default_rng(0).normal(size=(600, 3)) + 0.7 * y[:, None], np.c_[1 - y, y] if multilabel else y
    plain, balanced = (
        clone(model).set_params(class_weight=w).fit(X, labels).predict(X[:40]) for w in (None, "balanced")
    )
    assert balanced.reshape(40, -1)[:, -1].mean() > 0.55 > plain.reshape(40, -1)[:, -1].mean()


def test_a_linear_model_keeps_only_its_weights():
    X, y = sample(60, 300, 2, noise=5)
    model = fm.KernelSVC("linear", tol=1e-6).fit(X + 1000, y)
    assert not hasattr(model, "support_vectors_")
    assert_allclose(model.coef_, SVC(kernel="linear", C=10, tol=1e-6).fit(X, y).coef_, atol=1e-5)


def test_out_of_fold_scores_equal_refits():
    X, y = sample(60, 5, 3, noise=2)
    model, folds = fm.KernelSVC(gamma=0.1, tol=1e-6), read_task(X, y).folds(3, 0)
    scores = model.fit_task(X, read_task(X, y), folds)
    for held in (folds == fold for fold in range(3)):
        assert_allclose(scores[held], clone(model).fit(X[~held], y[~held]).decision_function(X[held]), atol=1e-3)


def test_choosing_c_takes_one_gram_matrix(monkeypatch):
    X, y = np.random.default_rng(0).uniform(-1, 1, (300, 2)), []
    y, grams, original = np.sin(6 * X[:, 0]) > X[:, 1], [], RBF.__call__
    monkeypatch.setattr(RBF, "__call__", lambda self, X: grams.append(1) or original(self, X))
    assert fm.KernelSVC(C=[0.01, 1000]).fit(X, y).C_.tolist() == [1000]
    assert len(grams) == 1


def test_a_collapsed_gram_matrix_is_refused():
    random = np.random.default_rng(0)
    X = np.array([random.dirichlet(np.full(10, sharpness), 128).ravel() for sharpness in np.geomspace(0.3, 5, 40)])
    y = np.arange(40) % 2
    with pytest.raises(ValueError, match="collapsed.*128 marginals"):
        fm.KernelSVC("multi_meda", n_bins=10, form="joint").fit(X, y)
    with pytest.raises(ValueError, match="needs n_bins"):
        fm.KernelSVC("multi_meda").fit(X, y)
    expected = 1 / (1 - (np.sqrt(X).mean(axis=0).reshape(128, 10) ** 2).sum(axis=1)).sum()
    assert fm.KernelSVC("multi_meda", n_bins=10).fit(X, y).kernel_.interaction_ == pytest.approx(expected)


def test_pegasos_nears_the_exact_svm_on_class_ordered_chunks(tmp_path, monkeypatch):
    X, y = sample(3000, 400, 10, noise=6)
    np.save(tmp_path / "X.npy", 50 + X[::2])
    monkeypatch.setattr("fastmeda.svm.sgd.CHUNK_BYTES", 400_000)
    monkeypatch.setattr("fastmeda.svm.sgd.RUN_BYTES", 4000)
    model = fm.PegasosSVC().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y[::2])
    assert (
        model.score(50 + X[1::2], y[1::2]) > fm.KernelSVC("linear").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) - 0.01
    )
    assert model.objective_.shape == (10,)
    assert model.objective_[-1] < model.objective_[0] / 2
    assert_array_equal(model.coef_, fm.PegasosSVC().fit(50 + X[::2], y[::2]).coef_)


def test_sweep_equals_separate_fits():
    X, y = sample(300, 20, 3, noise=3)
    alphas, held = [10.0, 1e-2, 1e-6], read_task(X, y).folds(5, 0) == 0
    swept = fm.PegasosSVC(alphas, 4).fit(X, y)
    separate = [fm.PegasosSVC(alpha, 4).fit(X[~held], y[~held]).score(X[held], y[held]) for alpha in alphas]
    assert swept.validation_scores_.shape == (3, 4)
    assert_allclose(swept.validation_scores_[:, -1], separate)
    assert_array_equal(swept.coef_, fm.PegasosSVC(alphas[np.argmax(separate)], 4).fit(X, y).coef_)


def test_partial_fit_continues_across_batches_and_files(tmp_path):
    X, y = sample(120, 9, 3)
    model = fm.PegasosSVC(1e-2, 1, rule="paper", shuffle=False)
    whole = clone(model).fit(X, y)
    model.partial_fit(X[:30], y[:30], classes=[0, 1, 2]).partial_fit(X[30:70], y[30:70])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, y)
    fm.save(model, tmp_path / "m")
    for resumed in (model, fm.load(tmp_path / "m")):
        assert_allclose(resumed.partial_fit(X[70:], y[70:]).coef_, whole.coef_, atol=1e-4)


def test_pegasos_resumes_from_its_last_epoch(tmp_path, monkeypatch):
    from fastmeda.svm import pegasos

    X, y = sample(100, 9, 3)
    expected, epochs, original = fm.PegasosSVC().fit(X, y), [], pegasos.run_epoch

    def interrupted_once(plan, task):
        epochs.append(task[0].t // 100)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return original(plan, task)

    monkeypatch.setattr(pegasos, "run_epoch", interrupted_once)
    with fm.configure(work_dir=tmp_path):
        with pytest.raises(KeyboardInterrupt):
            fm.PegasosSVC().fit(X, y)
        resumed = fm.PegasosSVC().fit(X, y)
    assert epochs == [0, 1, 2, 3, *range(3, 10)]
    assert_array_equal(resumed.coef_, expected.coef_)
    assert_array_equal(resumed.objective_, expected.objective_)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kernel", ["chi2", "additive_chi2", "multi_meda"])
def test_small_memory_takes_the_approximate_route(kernel):
    random, y = np.random.default_rng(0), np.arange(900) % 3
    X = 0.6 * histograms(random, 900, 12, 5, np.float32) + 0.4 * histograms(random, 3, 12, 5, np.float32)[y]
    exact = fm.KernelSVC(kernel, n_bins=5)
    with pytest.raises(ValueError, match="number of bytes"), fm.configure(memory="1GB"):
        pass
    with fm.configure(memory=600_000):
        model = fm.AutoSVC(exact, n_landmarks=150).fit(X[:600], y[:600])
        with pytest.raises(MemoryError, match="600 samples needs 1.4 MB.*pegasos"):
            exact.fit(X[:600], y[:600])
    assert model.solver_ == "pegasos"
    assert model.score(X[600:], y[600:]) > fm.AutoSVC(exact).fit(X[:600], y[:600]).score(X[600:], y[600:]) - 0.015


def column(index):
    from sklearn.preprocessing import FunctionTransformer

    return make_pipeline(FunctionTransformer(lambda X: X[:, [index]]), fm.KernelSVC("linear", 1))


@pytest.mark.parametrize("weights", ["per_concept", "select"])
def test_fusion_weights_follow_each_concept(weights):
    X = np.random.default_rng(0).normal(size=(300, 2))
    Y = (X + np.random.default_rng(1).normal(0, 0.4, X.shape) > 0) * 1
    assert_allclose(fm.LateFusion([column(0), column(1)], weights=weights).fit(X, Y).weights_, np.eye(2), atol=0.15)


@pytest.mark.parametrize("classes", [2, 4])
def test_fusion_of_any_classifiers_is_calibrated(classes):
    X, y = sample(2000, 4, classes, noise=1.5)
    members = [("svm", fm.KernelSVC(C=1)), ("bayes", GaussianNB()), ("linear", LogisticRegression())]
    model = fm.LateFusion(members, probability=True).set_params(svm__C=0.5).fit(X[::2], y[::2])
    assert model.head_.leaves()[0].classifier.C == 0.5
    best = log_loss(y[1::2], LogisticRegression().fit(X[::2], y[::2]).predict_proba(X[1::2]))
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < best + 0.03
