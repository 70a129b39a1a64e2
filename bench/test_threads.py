"""Two threads against one, on every compute-bound stage."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from bench import workloads


def encoding(encoder, width=None):
    found = workloads.sift(12_000)
    found = found if width is None else found.with_values(workloads.projected_sift(12_000, width))
    encoder.fit([found])
    return lambda: encoder.transform([found] * 96)


def extraction():
    pipeline = make_pipeline(fm.DenseSIFT(), fm.MEDAEncoder()).fit([workloads.photo()])
    return lambda: pipeline.transform([workloads.photo()] * 256)


def gram(kernel, **params):
    X, Y = workloads.signatures(2000), workloads.signatures(2000, seed=1)
    return lambda: kernel(X, Y, **params)


def kernel_svm():
    X, y = workloads.labelled(3000, 500, 100)
    matrix = rbf_kernel(X, gamma=0.5)
    return lambda: fm.KernelSVC("precomputed").fit(matrix, y).dual_coef_


def pegasos():
    X, y = workloads.labelled(4000, 8384, 100)
    return lambda: fm.PegasosSVC(n_epochs=3).fit(X, y).coef_


STAGES = {
    "dense_sift_and_meda": extraction,
    "gaussian": lambda: encoding(fm.GaussianEncoder((1, 2, 4))),
    "words": lambda: encoding(fm.BoWEncoder()),
    "fisher": lambda: encoding(fm.FisherEncoder(), 80),
    "vlad": lambda: encoding(fm.VLADEncoder(), 80),
    "multi_meda": lambda: gram(fm.kernels.multi_meda_kernel, n_bins=10, interaction=0.1),
    "chi2": lambda: gram(fm.kernels.chi2_kernel, gamma=0.05),
    "kernel_svm": kernel_svm,
    "pegasos": pegasos,
}


@pytest.mark.parametrize("stage", STAGES)
def test_two_threads(race, stage):
    one = STAGES[stage]()

    def two():
        with fm.configure(threads=2):
            return one()

    assert_array_equal(np.asarray(one()), two())
    # A turn on two threads needs both cores quiet at once, which takes more turns to meet.
    race(two, rounds=20, one_thread=(one, 1.8))
