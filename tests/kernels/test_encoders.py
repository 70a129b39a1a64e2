import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmeda as fm
from fastmeda import reference
from fastmeda.encoders.gaussian import write_log_triangles
from tests.samples import descriptor_set

LOG_TOLERANCE = 1e-3
PYRAMIDS = [[(1, 1)], [(1, 1), (2, 2), (4, 4)], [(3, 1), (2, 2)], [(2, 5)]]


@pytest.fixture(params=[np.uint8, np.float32, np.float64])
def case(request, rng):
    width, count = rng.choice([1, 3, 16, 36, 61, 130]), rng.choice([40, 256, 700])
    return descriptor_set(rng, count, width, request.param), PYRAMIDS[rng.integers(len(PYRAMIDS))]


def encode(encoder, found):
    """The signature, checked to be the same on one thread, on two, and in a batch."""
    one = encoder.set_params(n_jobs=1).fit([found]).transform([found])[0]
    assert_array_equal(one, encoder.set_params(n_jobs=2).fit([found]).transform([found])[0])
    assert_array_equal(one, encoder.transform([found] * 3)[2])
    return one


def by_cell(oracle, found, grids):
    masks = reference.pyramid_cells(found.xy, found.image_size, grids)
    return np.concatenate([oracle(found.values[mask]).ravel() for mask in masks])


@pytest.mark.parametrize("edges", ["percentile", "uniform"])
def test_meda(isa, rng, case, edges):
    found, grids = case
    encoder = fm.MEDAEncoder(int(rng.choice([2, 5, 10, 15, 64])), edges=edges, pyramid=grids, normalize=False)
    assert_array_equal(encode(encoder, found), by_cell(lambda x: reference.meda(x, encoder.edges_), found, grids))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("edges", [[0, 3, 254, 255], [-1, 2.5, 3 - 1e-12, 300]])
def test_meda_on_given_edges(isa, dtype, edges):
    values = np.tile(np.arange(256), 3).astype(dtype)[:, None]
    counts = fm.MEDAEncoder(5, edges=edges, normalize=False).fit_transform([values])
    assert_array_equal(counts, reference.meda(values, np.array([edges])))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_meda_on_rows_that_share_a_vector(isa, rng, dtype):
    for width in (1, 2, 3, 7, 31):
        values = descriptor_set(rng, rng.choice([1, 5, 257, 20_003]), width, dtype).values
        encoder = fm.MEDAEncoder(6, normalize=False).fit([values])
        assert_array_equal(encoder.transform([values])[0], reference.meda(values, encoder.edges_).ravel())


def test_gaussian(isa, case):
    found, grids = case
    signature = encode(fm.GaussianEncoder(grids, scale=512, mean_weight=1, normalize=False), found)
    tolerance = 1e-5 if found.values.dtype == np.float64 else LOG_TOLERANCE
    assert_allclose(signature, by_cell(lambda x: reference.gaussian_signature(x / 512), found, grids), atol=tolerance)


@pytest.mark.parametrize("given", [False, True])
def test_gaussian_at_a_tangent_point(isa, rng, given):
    found = descriptor_set(rng, 300, 20)
    point = np.cov(rng.normal(size=(20, 80))) / 100 if given else np.cov(found.values.T / 512) + 1e-3 * np.eye(20)
    encoder = fm.GaussianEncoder(2, tangent=point if given else "mean", scale=512, mean_weight=1, normalize=False)
    expected = by_cell(lambda x: reference.gaussian_signature(x / 512, tangent=point), found, [(2, 2)])
    assert_allclose(encode(encoder, found), expected, atol=LOG_TOLERANCE)


@pytest.mark.parametrize("largest", [0, 1e-4, 0.1, 3, 250, 700, 1500, 4000, 1e4])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, LOG_TOLERANCE), (np.float64, 1e-6)])
def test_logarithm_is_within_its_stated_error(isa, rng, largest, dtype, tolerance):
    size = rng.choice([2, 31, 80, 128])
    basis = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix = ((basis * np.append(largest * rng.random(size - 2) ** 6, [0, largest])) @ basis.T).astype(dtype)
    out = np.empty((1, size * (size + 1) // 2), np.float32)
    write_log_triangles(matrix[None], out)
    values, vectors = np.linalg.eigh(matrix.astype(float))
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = out[0]
    found = (upper + upper.T) / np.where(np.eye(size), 2, np.sqrt(2))
    assert np.linalg.norm(found - (vectors * np.log1p(values)) @ vectors.T, 2) < tolerance


@pytest.mark.parametrize("whole", [False, True])
def test_bag_of_words_and_vlad(isa, rng, case, whole):
    found, grids = case
    words = descriptor_set(rng, rng.choice([1, 7, 33, 100]), found.values.shape[1]).values
    words = words if whole else words + rng.random(words.shape, np.float32)
    bow, vlad = (cls(words=words, pyramid=grids, normalize=False) for cls in (fm.BoWEncoder, fm.VLADEncoder))
    assert_array_equal(encode(bow, found), by_cell(lambda x: reference.bag_of_words(x, words), found, grids))
    assert_allclose(
        encode(vlad, found), by_cell(lambda x: reference.vlad(x, words), found, grids), rtol=1e-4, atol=0.02
    )


def test_fisher(isa, rng, case):
    found, grids = case
    encoder = fm.FisherEncoder(int(rng.choice([1, 5, 17, 33])), pyramid=grids, normalize=False)
    signature, mixture = encode(encoder, found), (encoder.weights_, encoder.means_, encoder.variances_)
    expected = by_cell(lambda x: reference.fisher_vector(x, *mixture), found, grids)
    assert_allclose(signature, expected, atol=2e-3 * max(1, abs(expected).max()))


@pytest.mark.parametrize("width", [1, 7, 80, 300])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_fisher_keeps_every_contender_among_narrow_wide_and_distant_components(isa, width, scale):
    random = np.random.default_rng(width)
    places = random.normal(size=(10, width)) * np.geomspace(0.1, 100, 10)[:, None]
    deviations = scale * np.repeat(np.geomspace(1e-2, 10, 10), 4)[:, None] * np.ones(width)
    means = scale * np.repeat(places, 4, axis=0) + deviations * random.normal(size=(40, width)) / width**0.5
    mixture = random.dirichlet(np.full(40, 5)), means, deviations**2
    values = (means + deviations * random.normal(size=(5, 40, width))).reshape(-1, width)
    encoder = fm.FisherEncoder(mixture=mixture, normalize=False).fit([values])
    expected = reference.fisher_vector(values, *mixture)
    assert_allclose(encoder.transform([values])[0], expected, atol=2e-3 * abs(expected).max())
    for bad in (np.nan, np.inf, -np.inf):
        values[77, -1] = bad
        with pytest.raises(ValueError, match="^X .*NaN"):
            encoder.transform([values])


def unit(blocks):
    return blocks / np.maximum(np.linalg.norm(blocks, axis=-1, keepdims=True), 1e-30)


@pytest.mark.parametrize("cls", [fm.GaussianEncoder, fm.FisherEncoder, fm.VLADEncoder])
def test_normalisation(isa, cls):
    found = descriptor_set(np.random.default_rng(0), 900, 19)
    encoder = cls(pyramid=(1, 2), signed_root=True, level_weights=(1, 3))
    signature = encoder.fit_transform([found])
    plain = encoder.set_params(normalize=False).transform([found]).reshape(5, -1)
    cells = np.sign(plain) * np.sqrt(abs(plain))
    cells = unit(cells.reshape(5, -1, 19)).reshape(5, -1) if cls is fm.VLADEncoder else cells
    assert_allclose(signature.reshape(5, -1), unit(cells) * np.sqrt([[1 / 4]] + [[3 / 16]] * 4), atol=1e-6)
