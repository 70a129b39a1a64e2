import multiprocessing
import os
import resource
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import fastmeda as fm
from fastmeda import _native
from fastmeda._core import limits, parallel, settings
from fastmeda.kernels import dot
from tests.samples import blobs, histograms, stripes


def work(seed):
    """OpenMP, our threads, BLAS and OpenCV's pool."""
    random = np.random.default_rng(seed)
    images = [stripes(random, [i % 3], (600, 600) if i == 0 else (60, 60)) for i in range(6)]
    fm.KeypointSIFT().extract(images[0])
    model = fm.make_method("bow", n_words=9, n_jobs=2).fit(images, np.arange(6) % 3)
    return np.append(model.decision_function(images), fm.kernels.chi2_kernel(histograms(random, 300, 9, 9), n_jobs=2))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_joblib_and_threads_after_use():
    expected, counts = [work(0), work(1)], [library["num_threads"] for library in threadpool_info()]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(work, [0, 1]).get(120), expected)
    assert_allclose(joblib.Parallel(2, timeout=120)(joblib.delayed(work)(seed) for seed in (0, 1)), expected)
    with ThreadPoolExecutor(2) as pool:
        assert_allclose(list(pool.map(work, [0, 1], timeout=120)), expected, atol=1e-3)
    assert [library["num_threads"] for library in threadpool_info()] == counts


def test_threads_carry_the_settings_and_are_kept():
    meeting = threading.Barrier(2, timeout=60)

    def observe(_):
        meeting.wait()
        return threading.current_thread(), settings.current().memory

    with fm.configure(threads=2, memory=12345):
        threads, memories = zip(*parallel.map_indices(observe, 2), strict=True)
    assert memories == (12345, 12345)
    assert len(set(threads)) == 2
    assert all(thread.is_alive() for thread in threads)


def test_negative_thread_counts():
    with fm.configure(threads=-1):
        assert parallel.thread_count() == parallel._cores()
        assert fm.kernels.chi2_kernel(np.ones((2, 3))).shape == (2, 2)
    with pytest.raises(ValueError, match="threads must be"), fm.configure(threads=0):
        pass


def test_an_inner_module_can_be_imported_first(spawn):
    """As when a worker unpickles a task."""
    assert spawn("-c", "import fastmeda.models.evaluation").communicate() == ("", "")


def test_environment_lowers_threads_and_instruction_set(spawn):
    code = "import fastmeda._core.parallel as p; print(p.thread_count(), p._native.level)"
    process = spawn("-c", code, env=os.environ | {"OMP_NUM_THREADS": "1", "FASTMEDA_ISA": "baseline"})
    assert process.communicate()[0].split() == ["1", "baseline"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_pegasos_never_copies_its_data(dtype):
    X, y = blobs(np.random.default_rng(0), 4000, 1000, 3)
    X = X.astype(dtype)
    tracemalloc.start()
    fm.PegasosSVC(n_epochs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_rows_beyond_two_to_the_31_values(tmp_path):
    """The file is sparse, and a strided view reaches its far end without reading the rest."""
    huge = np.memmap(tmp_path / "huge", np.float32, "w+", shape=(2**22 + 2**18, 512))
    far = huge[2**16 - 1 :: 2**16]
    far[:] = histograms(np.random.default_rng(0), len(far), 64, 8)
    near, y = np.array(far), np.arange(len(far)) % 3
    assert_array_equal(fm.kernels.multi_meda_kernel(far, n_bins=8), fm.kernels.multi_meda_kernel(near, n_bins=8))
    assert_array_equal(fm.PegasosSVC().fit(far, y).coef_, fm.PegasosSVC().fit(near, y).coef_)


def test_a_descriptor_set_of_more_than_two_to_the_31_values():
    values = np.zeros((2**24 + 2, 128), np.uint8)  # untouched pages cost nothing
    values[-2:] = 9
    counts = fm.MEDAEncoder(2, edges=[4], normalize=False).fit([values[:1]]).transform([values])
    assert counts.reshape(128, 2).tolist() == [[2**24, 2]] * 128


def test_omp_num_threads_does_not_pass_the_affinity(spawn):
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    code += "import fastmeda._core.parallel as p; print(p.thread_count())"
    assert spawn("-c", code, env=os.environ | {"OMP_NUM_THREADS": "8"}).communicate()[0].split() == ["1"]


def test_the_plan_heeds_an_address_space_limit(spawn):
    code = "import fastmeda._core.limits as limits; print(limits.memory())"
    process = spawn("-c", code, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2))
    assert 10**8 < int(process.communicate()[0]) < 3 * 10**9


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/slurm/job/step", "slurm/job/memory.max"), ("4:cpu,memory:/slurm/job", "memory/slurm/memory.limit_in_bytes")],
)
def test_the_plan_heeds_nested_control_groups(tmp_path, line, file):
    (tmp_path / "cgroup").write_text(f"7:pids:/other\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("12345\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert list(limits.cgroup_limits(tmp_path / "cgroup", tmp_path)) == [12345]


def test_the_kernels_need_no_new_openmp_runtime():
    """PyTorch and others may have loaded one from before OpenMP 5."""
    for module in (_native.probe, _native.float32, _native.float64):
        assert b"OMP_5" not in Path(module.__file__).read_bytes()


def test_blas_never_gets_a_large_gram_matrix_whole(monkeypatch):
    X, shapes, original = np.random.default_rng(0).normal(size=(70, 300)) + 5, [], dot._centred_products
    monkeypatch.setattr(dot, "_TILE_ROWS", 32)
    monkeypatch.setattr(dot, "BATCH_BYTES", 1)
    monkeypatch.setattr(dot, "_centred_products", lambda X, *rest: shapes.append(len(X)) or original(X, *rest))
    assert_allclose(dot.centred_gram(X, np.full(300, 5.0)), (X - 5) @ (X - 5).T, atol=1e-9)
    assert max(shapes) == 32


def test_rbf_predictions_do_not_copy_the_support_vectors():
    X, y = blobs(np.random.default_rng(0), 300, 20_000, 2, noise=30)
    model = fm.KernelSVC().fit(X, y)
    tracemalloc.start()
    assert model.predict(X[:1]) == y[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.support_vectors_.nbytes / 2
