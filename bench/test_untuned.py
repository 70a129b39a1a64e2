"""Other shapes, from tiny to large. The target is never to be slower than the packaged peer."""

import functools

import numpy as np
import pytest
from cyvlfeat.fisher import fisher
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import fastmeda as fm
from bench import peers, workloads
from bench.test_targets import as_scikit_learn, sgd
from fastmeda import kernels

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
cases = pytest.mark.parametrize
SETS = cases(("count", "width"), [(20, 36), (5000, 3), (5000, 61), (1000, 384), (200, 768)])


@cases(
    ("side", "step", "sizes"),
    [
        ((32, 32), 4, (4, 6, 8, 10)),
        ((333, 251), 3, (5, 7)),
        ((640, 480), 16, (8,)),
        ((97, 120), 1, (3,)),
        ((4000, 3000), 8, (8, 12)),
    ],
    ids=["32x32", "step3", "step16", "step1", "12mp"],
)
def test_sift(race, side, step, sizes):
    # By default a tiny image is enlarged, which VLFeat does not do.
    image, extractor = workloads.photo(*side), fm.DenseSIFT(step, sizes, max_side=None, stretch=min(side) > 64)
    assert (abs(extractor.extract(image).values.astype(int) - peers.vl_phow(image, step, sizes)[0]) <= 1).mean() > 0.99
    race(lambda: extractor.extract(image), vlfeat=(lambda: peers.vl_phow(image, step, sizes), 1))


@cases(
    ("count", "width", "n_bins", "dtype"),
    [
        (20, 36, 10, "B"),
        (5000, 3, 8, "B"),
        (5000, 3, 64, "f"),
        (5000, 61, 2, "B"),
        (5000, 61, 64, "f"),
        (1000, 768, 64, "B"),
    ],
)
def test_meda(race, count, width, n_bins, dtype):
    values = np.random.default_rng(0).integers(0, 256, (count, width)).astype(dtype)
    encoder = fm.MEDAEncoder(n_bins, edges=np.arange(1, n_bins) * 256 / n_bins - 0.01, normalize=False).fit([values])
    assert_array_equal(encoder.transform([values])[0], peers.calc_hist(values, n_bins).ravel())
    race(lambda: encoder.transform([values]), calcHist=(lambda: peers.calc_hist(values, n_bins), 1))


@SETS
@cases("dtype", "fd")
def test_gaussian(race, count, width, dtype):
    values = workloads.clustered(count, width, dtype)
    encoder = fm.GaussianEncoder(scale=2 * width**0.5, mean_weight=1, normalize=False).fit([values])
    args = values, np.zeros((count, 2)), (1, 1), (1,), encoder.scale
    assert_allclose(encoder.transform([values])[0], peers.gaussians_by_cov(*args), atol=1e-3)
    race(lambda: encoder.transform([values]), cov_eigh=(lambda: peers.gaussians_by_cov(*args), 1))


@SETS
def test_bow(race, count, width):
    values, encoder = workloads.clustered(count, width), fm.BoWEncoder(100, normalize=False)
    search = peers.faiss_search(encoder.fit([workloads.clustered(1000, width)]).words_)
    assert abs(encoder.transform([values])[0] - search(values)).sum() <= 4
    race(lambda: encoder.transform([values]), faiss=(lambda: search(values), 1))


@SETS
def test_fisher(race, count, width):
    values, encoder = workloads.clustered(count, width), fm.FisherEncoder(32).fit([workloads.clustered(3000, width)])
    vocabulary = [part.astype(np.float32) for part in (encoder.means_, encoder.variances_, encoder.weights_)]
    assert encoder.transform([values])[0] @ fisher(values, *vocabulary, improved=True) > 0.999
    race(lambda: encoder.transform([values]), vlfeat=(lambda: fisher(values, *vocabulary, improved=True), 1))


@SETS
def test_vlad(race, count, width):
    values, encoder = workloads.clustered(count, width), fm.VLADEncoder(64).fit([workloads.clustered(3000, width)])
    assert encoder.transform([values])[0] @ peers.vlfeat_vlad(values, encoder.words_) > 0.999
    race(lambda: encoder.transform([values]), vlfeat=(lambda: peers.vlfeat_vlad(values, encoder.words_), 1))


@SETS
def test_pca(race, count, width):
    values, training, kept = workloads.clustered(count, width), workloads.clustered(3000, width), min(width, 16)
    ours, theirs = fm.DescriptorPCA(kept).fit([training]), PCA(kept).fit(training)
    assert ours.transform([values])[0].values.var() == pytest.approx(theirs.transform(values).var(), 0.02)
    race(lambda: ours.transform([values])[0], sklearn=(lambda: theirs.transform(values), 1))


@cases(
    ("ours", "theirs"),
    [
        (fm.DescriptorPCA(36), PCA(36)),
        (fm.BoWEncoder(200), KMeans(200, max_iter=15, random_state=0)),
        (fm.FisherEncoder(64), GaussianMixture(64, covariance_type="diag", max_iter=20, random_state=0)),
    ],
    ids=["pca", "words", "mixture"],
)
def test_fit(race, ours, theirs):
    values = workloads.clustered(20_000, 61)
    race(lambda: ours.fit([values]), sklearn=(lambda: theirs.fit(values), 1))
    if isinstance(theirs, PCA):
        assert ours.transform([values])[0].values.var() == pytest.approx(theirs.transform(values).var(), 1e-3)
    elif isinstance(theirs, KMeans):
        assert (pairwise.pairwise_distances_argmin_min(values, ours.words_)[1] ** 2).sum() < 1.05 * theirs.inertia_
    else:
        assert as_scikit_learn(ours).score(values) > theirs.score(values) - 1


GRAMS = cases(
    ("rows", "columns", "k", "n_bins", "dtype"),
    [
        (2, 2, 36, 10, "f"),
        (1, 3000, 36, 10, "f"),
        (3000, 1, 36, 10, "d"),
        (500, 700, 61, 2, "d"),
        (300, 300, 36, 64, "f"),
        (10_000, 10_000, 3, 5, "f"),
    ],
)


@GRAMS
def test_chi2(race, rows, columns, k, n_bins, dtype):
    X, Y = workloads.signatures(rows, k, n_bins, dtype), workloads.signatures(columns, k, n_bins, dtype, 1)
    assert_allclose(kernels.chi2_kernel(X[:9], Y, 0.1), pairwise.chi2_kernel(X[:9], Y, 0.1), rtol=1e-4)
    race(lambda: kernels.chi2_kernel(X, Y, 0.1), sklearn=(lambda: pairwise.chi2_kernel(X, Y, 0.1), 1))


@GRAMS
@cases(
    ("ours", "theirs"),
    [(kernels.additive_chi2_kernel, pairwise.additive_chi2_kernel), (kernels.intersection_kernel, peers.intersection)],
    ids=["chi2", "intersection"],
)
def test_additive(race, ours, theirs, rows, columns, k, n_bins, dtype):
    X, Y = workloads.signatures(rows, k, n_bins, dtype), workloads.signatures(columns, k, n_bins, dtype, 1)
    assert_allclose(ours(X[:9], Y), theirs(X[:9], Y), rtol=1e-4)
    race(lambda: ours(X, Y), sklearn=(lambda: theirs(X, Y), 1))


@GRAMS
def test_multi_meda_log(race, rows, columns, k, n_bins, dtype):
    X, Y = workloads.signatures(rows, k, n_bins, dtype), workloads.signatures(columns, k, n_bins, dtype, 1)
    ours = functools.partial(kernels.multi_meda_kernel, n_bins=n_bins, form="log", gamma=0.5)
    assert_allclose(ours(X[:9], Y), peers.numpy_cosine_product(X[:9], Y, n_bins), rtol=1e-4)
    race(lambda: ours(X, Y), numpy=(lambda: peers.numpy_cosine_product(X, Y, n_bins), 1))


@GRAMS
def test_multi_meda(race, rows, columns, k, n_bins, dtype):
    X, Y = workloads.signatures(rows, k, n_bins, dtype), workloads.signatures(columns, k, n_bins, dtype, 1)
    params = {"n_bins": n_bins, "interaction": 0.5}
    assert_allclose(
        kernels.multi_meda_kernel(X[:9], Y, **params), peers.numpy_multi_meda(X[:9], Y, **params), rtol=1e-4
    )
    race(lambda: kernels.multi_meda_kernel(X, Y, **params), numpy=(lambda: peers.numpy_multi_meda(X, Y, **params), 1))


@cases(("count", "classes", "dtype"), [(20, 2, "d"), (4000, 2, "d"), (2000, 10, "f"), (2000, 1000, "f")])
def test_svm(race, count, classes, dtype):
    X, y = workloads.labelled(count, 61, classes, dtype)
    gram, ours = pairwise.rbf_kernel(X), fm.KernelSVC("precomputed")
    theirs, wide = OneVsRestClassifier(SVC(kernel="precomputed", C=10)), gram.astype(float)
    race(lambda: ours.fit(gram, y), sklearn=(lambda: theirs.fit(wide, y), 1))
    assert_allclose(ours.decision_function(gram[:9]), theirs.decision_function(wide[:9]), atol=0.02)


@cases(
    ("count", "width", "classes", "apart"),
    [(20, 36, 2, 0), (3000, 3, 2, 0), (6000, 61, 2, 0), (10_000, 36, 2, 1), (1000, 768, 10, 0)],
)
@cases("kernel", ["linear", "rbf"])
def test_svm_on_signatures(race, kernel, count, width, classes, apart):
    (X, y), params = workloads.labelled(count, width, classes), {"kernel": kernel, "C": 10, "gamma": 0.5}
    X[:, 0] += apart * y  # with few support vectors, LIBSVM computes few rows of the Gram matrix
    ours, theirs = fm.KernelSVC(**params), OneVsRestClassifier(SVC(**params))
    race(lambda: ours.fit(X, y), sklearn=(lambda: theirs.fit(X, y), 1))
    assert_allclose(ours.decision_function(X[:9]), theirs.decision_function(X[:9]), atol=0.02)


@cases(
    ("count", "width", "classes", "dtype"),
    [(20, 36, 2, "d"), (50_000, 36, 2, "f"), (3000, 5000, 2, "f"), (5000, 384, 10, "d"), (3000, 61, 1000, "f")],
)
def test_pegasos(race, count, width, classes, dtype):
    (X, y), ours, theirs = workloads.labelled(count, width, classes, dtype), fm.PegasosSVC(n_epochs=5), sgd(5)
    race(lambda: ours.fit(X, y), sklearn=(lambda: theirs.fit(X, y), 1))
    assert ours.score(X, y) > theirs.score(X, y) - 0.05


@cases("kernel", ["linear", "rbf"])
def test_predict_one(race, kernel):
    X, y = workloads.labelled(600, 384, 10)
    ours, theirs = (
        fm.KernelSVC(kernel, gamma=0.5).fit(X, y),
        OneVsRestClassifier(SVC(kernel=kernel, C=10, gamma=0.5)).fit(X, y),
    )
    assert_array_equal(ours.predict(X[:20]), theirs.predict(X[:20]))
    race(lambda: ours.predict(X[:1]), sklearn=(lambda: theirs.predict(X[:1]), 1))
