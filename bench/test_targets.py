"""The project's speed targets. Each case first checks that both sides agree."""

import cv2
import numpy as np
import pytest
from cyvlfeat.fisher import fisher
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import fisher_vector
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import pairwise
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import fastmeda as fm
from bench import peers, workloads
from fastmeda import kernels, reference
from fastmeda._core.parallel import _cores


def test_dense_sift(race):
    image, extractor = workloads.photo(), fm.DenseSIFT()
    found, (values, places) = extractor.extract(image), peers.vl_phow(image)
    assert_array_equal(found.xy, places)
    assert (abs(found.values.astype(int) - values) <= 1).mean() > 0.99
    race(lambda: extractor.extract(image), vlfeat=(lambda: peers.vl_phow(image), 8))


def test_meda_uint8(race):
    values = workloads.sift(10_000).values
    encoder = fm.MEDAEncoder(edges=np.arange(1, 10) * 25.6 - 0.01, normalize=False).fit([values])
    assert_array_equal(encoder.transform([values])[0], peers.calc_hist(values, 10).ravel())
    race(lambda: encoder.transform([values]), calcHist=(lambda: peers.calc_hist(values, 10), 12))


def test_meda_float32(race):
    values = workloads.sift(10_000).values.astype(np.float32)
    encoder = fm.MEDAEncoder(normalize=False).fit([values])
    edges = np.array(encoder.edges_.T, np.float32, order="C")
    assert_array_equal(encoder.transform([values])[0], peers.numpy_meda(values, edges).ravel())
    race(lambda: encoder.transform([values]), numpy=(lambda: peers.numpy_meda(values, edges), 7))


def test_multi_meda(race):
    X, Y = workloads.signatures(2000), workloads.signatures(2000, seed=1)
    params = {"n_bins": 10, "interaction": 0.1}
    assert_allclose(
        kernels.multi_meda_kernel(X[:99], Y, **params), peers.numpy_multi_meda(X[:99], Y, 10, 0.1), rtol=1e-4
    )
    race(lambda: kernels.multi_meda_kernel(X, Y, **params), gemm=(lambda: X @ Y.T, 0.8))


def test_multi_meda_symmetric(race):
    X, params = workloads.signatures(2000), {"n_bins": 10, "interaction": 0.1}
    Y = X.copy()
    assert_allclose(kernels.multi_meda_kernel(X, **params), kernels.multi_meda_kernel(X, Y, **params), rtol=1e-4)
    whole = (lambda: kernels.multi_meda_kernel(X, Y, **params), 1.7)
    race(lambda: kernels.multi_meda_kernel(X, **params), scaled=False, two_sided=whole)


def test_chi2(race):
    X, Y = workloads.signatures(2000), workloads.signatures(2000, seed=1)
    assert_allclose(kernels.chi2_kernel(X[:50], Y, 0.05), pairwise.chi2_kernel(X[:50], Y, 0.05), rtol=1e-5)
    race(lambda: kernels.chi2_kernel(X, Y, 0.05), sklearn=(lambda: pairwise.chi2_kernel(X, Y, 0.05), 25))


def test_gaussian(race):
    found = workloads.sift(12_000)
    encoder = fm.GaussianEncoder((1, 2, 4), scale=512, mean_weight=1, normalize=False).fit([found])
    args = found.values, found.xy, found.image_size
    for peer in (peers.gaussians_by_cov, peers.gaussians_by_moments):
        assert_allclose(encoder.transform([found])[0], peer(*args), atol=1e-3)
    encoder = fm.GaussianEncoder((1, 2, 4)).fit([found])
    race(
        lambda: encoder.transform([found]),
        cov_eigh=(lambda: peers.gaussians_by_cov(*args), 6),
        moments_evd=(lambda: peers.gaussians_by_moments(*args), 2.4),
    )


def sgd(epochs):
    return SGDClassifier(alpha=1e-5, max_iter=epochs, tol=None, random_state=0)


def test_pegasos(race):
    X, y = workloads.labelled(5000, 8384, 100)
    (X, test), (y, truth), ours, theirs = np.split(X, [4000]), np.split(y, [4000]), fm.PegasosSVC(n_epochs=3), sgd(3)
    race(lambda: ours.fit(X, y), sklearn=(lambda: theirs.fit(X, y), 20))
    assert ours.score(test, truth) >= theirs.score(test, truth)


def test_kernel_svm(race):
    X, y = workloads.labelled(3000, 500, 100)
    gram, ours = pairwise.rbf_kernel(X, gamma=0.5), fm.KernelSVC("precomputed", C=10)
    theirs, wide = OneVsRestClassifier(SVC(kernel="precomputed", C=10)), gram.astype(float)
    race(lambda: ours.fit(gram, y), sklearn=(lambda: theirs.fit(wide, y), 8))
    kept = wide[np.ix_(ours.support_, ours.support_)]
    for beta, peer in zip(ours.dual_coef_, theirs.estimators_, strict=True):
        expected = reference.dual_objective(wide[np.ix_(peer.support_, peer.support_)], peer.dual_coef_[0])
        assert reference.dual_objective(kept, beta) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("dtype", "target"), [("uint8", 2), ("float32", 1)])
def test_words(race, dtype, target):
    values = workloads.sift(10_000).values.astype(dtype)
    encoder, floats = fm.BoWEncoder(500, normalize=False).fit([values]), values.astype(np.float32)
    search = peers.faiss_search(encoder.words_)
    assert abs(encoder.transform([values])[0] - search(floats)).sum() <= 10  # ties
    race(lambda: encoder.transform([values]), faiss=(lambda: search(floats), target))


def as_scikit_learn(encoder):
    mixture, parts = GaussianMixture(len(encoder.weights_), covariance_type="diag"), vars(encoder)
    for name in ("weights_", "means_", "variances_"):
        setattr(mixture, name.replace("variances", "covariances"), parts[name].astype(np.float32))
    mixture.precisions_cholesky_ = mixture.covariances_**-0.5
    return mixture


def test_fisher(race):
    values = workloads.projected_sift(10_000)
    encoder = fm.FisherEncoder(256).fit([workloads.projected_sift(30_000)])
    mixture, plain = (
        as_scikit_learn(encoder),
        fm.FisherEncoder(mixture=(encoder.weights_, encoder.means_, encoder.variances_), normalize=False),
    )
    vocabulary = mixture.means_, mixture.covariances_, mixture.weights_
    assert encoder.transform([values])[0] @ fisher(values, *vocabulary, improved=True) > 0.9999
    assert_allclose(plain.fit_transform([values])[0], fisher(values, *vocabulary), atol=1e-4)
    # scikit-image starts with a term for each weight, and flips the sign of the variance block.
    # Its raw moments cancel in float32, so it is checked in float64.
    assert_allclose(
        plain.transform([values])[0],
        fisher_vector(values.astype(float), mixture)[256:] * np.repeat([1, -1], 256 * 80),
        atol=1e-3,
    )
    race(lambda: encoder.transform([values]), skimage=(lambda: fisher_vector(values, mixture, improved=True), 5))


def test_vlad(race):
    values = workloads.projected_sift(10_000)
    encoder = fm.VLADEncoder(256).fit([workloads.projected_sift(30_000)])
    for peer in (peers.vlfeat_vlad, peers.numpy_vlad):
        assert_allclose(encoder.transform([values])[0], peer(values, encoder.words_), atol=1e-4)
    race(
        lambda: encoder.transform([values]),
        vlfeat=(lambda: peers.vlfeat_vlad(values, encoder.words_), 8),
        numpy=(lambda: peers.numpy_vlad(values, encoder.words_), 1),
    )


def test_pca_sift(race):
    image = np.rint(255 * workloads.photo()).astype(np.uint8)
    extractor, sift = fm.PCASIFT().fit([image]), cv2.SIFT.create()
    assert len(extractor.extract(image)) == len(sift.detect(image))
    race(lambda: extractor.extract(image), scaled=False, opencv_sift=(lambda: sift.detectAndCompute(image, None), 0.5))


@pytest.fixture
def experiment(request, tmp_path):
    folder = request.config.getoption("--caltech")
    if folder:
        return next(fm.random_splits(fm.read_dataset(folder), 1, 30, 50))
    for i in range(60):
        (tmp_path / str(i % 2)).mkdir(exist_ok=True)
        cv2.imwrite(
            str(tmp_path / str(i % 2) / f"{i}.jpg"), 255 * workloads.photo(640, 427, i % 2)[i : i + 200, i : i + 300]
        )
    return next(fm.random_splits(fm.read_dataset(tmp_path), 1))


def test_experiment(race, experiment):
    """JPEG files to accuracy, with both sides on every core."""
    (train, test), accuracy = experiment, {}

    def ours():
        with fm.configure(threads=_cores()):
            predicted = fm.make_method("gaussian").fit(train.paths, train.labels).predict(test.paths)
        accuracy["ours"] = fm.metrics.mean_class_accuracy(test.labels, predicted)

    def theirs():
        from joblib import Parallel, delayed

        X, T = (np.array(Parallel(_cores())(map(delayed(peers.gaussian_pipeline), each.paths))) for each in experiment)
        with threadpool_limits(_cores()):
            gram, across = X @ X.T, T @ X.T
        svm = OneVsRestClassifier(SVC(kernel="precomputed", C=10), n_jobs=_cores()).fit(gram, train.labels)
        accuracy["theirs"] = fm.metrics.mean_class_accuracy(test.labels, svm.predict(across))

    race(ours, rounds=1, vlfeat_numpy=(theirs, 5))
    assert accuracy["ours"] >= accuracy["theirs"] - 0.01
