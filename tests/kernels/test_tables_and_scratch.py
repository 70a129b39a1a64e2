import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastmeda import _native
from fastmeda.encoders.mixture import Mixture
from fastmeda.encoders.pyramid import Tiles
from fastmeda.encoders.vocabulary import WordIndex


def covariances(values):
    centre = np.zeros(values.shape[1], np.float32)
    starts = np.array([0, len(values)])
    return _native.float32.cell_gaussians(values, centre, 1, 1, None, starts, np.ones((1, 1), np.uint8), 1)[1]


def test_a_result_in_use_is_not_handed_out_again(isa):
    first, second = np.random.default_rng(0).random((2, 50, 9), np.float32)
    for _ in range(2):
        covariances(first)
    held = covariances(first)[0]
    expected = np.tril(held)
    covariances(second)
    assert_array_equal(np.tril(held), expected)


def test_an_arena_is_kept_and_bounded_and_ends_with_its_thread():
    def kept_after(width):
        for _ in range(2):
            _native.float32.root_descriptors(np.empty((0, width), np.uint8))  # takes two rows of float32
        return tracemalloc.get_traced_memory()[0] / 2**20

    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as thread:
            small, huge = thread.map(kept_after, [2**20, 2**24])
        left = tracemalloc.get_traced_memory()[0] / 2**20
    finally:
        tracemalloc.stop()
    assert 8 < small < 9
    assert huge < 65
    assert left < 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_stay_in_bounds(isa, bad):
    random = np.random.default_rng(0)
    values = random.random((60, 5), np.float32)
    values[::2, 1] = values[7] = bad
    nearest = WordIndex(random.random((19, 5), np.float32)).nearest(values)
    assert ((nearest >= 0) & (nearest < 19)).all()
    counts = _native.float32.meda_counts(values, np.full((1, 5), 0.5, np.float32), None, np.array([0, 60]))
    assert_array_equal(counts.reshape(5, 2).sum(axis=1), 60)


def test_tables_are_rebuilt_from_a_pickle(isa):
    random = np.random.default_rng(0)
    values = random.random((60, 5), np.float32)
    index = WordIndex(values[:7])
    assert_array_equal(pickle.loads(pickle.dumps(index)).nearest(values), index.nearest(values))
    mixture = Mixture(np.full(3, 1 / 3), random.random((3, 5)), np.ones((3, 5)))
    tiles = Tiles(None, np.array([0, 60]))
    copy = pickle.loads(pickle.dumps(mixture))
    assert_array_equal(copy.statistics(values, tiles, 1)[0], mixture.statistics(values, tiles, 1)[0])


def test_tables_refuse_shapes_that_do_not_fit(isa):
    with pytest.raises(ValueError, match="shapes"):
        WordIndex(np.ones((3, 5), np.float32)).nearest(np.ones((2, 6), np.uint8))
    with pytest.raises(ValueError, match="shapes"):
        Mixture(np.ones(2), np.ones((3, 5)), np.ones((3, 5)))
