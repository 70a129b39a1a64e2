import numpy as np
import pytest
import pytrec_eval

from fastmeda import metrics


def test_mean_class_accuracy():
    assert metrics.mean_class_accuracy(list("aaab"), list("aacb")) == pytest.approx((2 / 3 + 1) / 2)


def test_average_precision_by_hand():
    truth, scores = [0, 1, np.nan, 1, 0, 1], [6, 5, 4, 3, 2, 1]
    assert metrics.average_precision(truth, scores) == pytest.approx((1 / 2 + 2 / 3 + 3 / 5) / 3)
    assert metrics.average_precision(truth, scores, interpolated=True) == pytest.approx((7 * 2 / 3 + 4 * 3 / 5) / 11)
    assert metrics.average_precision([1, 0, 0, 0], [1, 1, 1, 1]) == 0.25


def test_a_concept_without_positives_is_left_out():
    assert metrics.mean_average_precision([[1, 0], [0, 0]], [[0, 1], [1, 0]]) == 0.5


@pytest.mark.parametrize("seed", range(25))
def test_trec_measures_equal_trec_evals(seed):
    random = np.random.default_rng(seed)
    names = [f"{random.choice(list('aBé'))}{i}" for i in range(120)]
    run = {name: float(random.integers(12)) / 4 for name in names if random.random() < 0.8}
    judged = {name: int(random.choice([-1, -1, 0, 0, 1, 2])) for name in names if random.random() < 0.7}
    expected = pytrec_eval.RelevanceEvaluator({"t": judged}, {"map", "infAP"}).evaluate({"t": run})["t"]
    assert metrics.trec_average_precision(run, judged) == pytest.approx(expected["map"], abs=1e-12)
    assert metrics.inferred_average_precision(run, judged) == pytest.approx(expected["infAP"], abs=1e-12)
