import json
import os
import subprocess

import joblib
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import fastmeda as fm
from fastmeda._core.cluster import run_tasks
from fastmeda._core.parallel import thread_count
from tests.samples import wait_until


@pytest.fixture
def scheduler(spawn, tmp_path):
    """A client of a real scheduler on loopback, and a function that starts a worker, in another folder."""
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", tmp_path / "scheduler.json"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    spawn("-m", "distributed.cli.dask_scheduler", "--port", 0, *shared, **quiet)

    def start_worker(*options):
        options = ["--nthreads", 1, "--local-directory", tmp_path, *options, *shared]
        return spawn("-m", "distributed.cli.dask_worker", *options, cwd=tmp_path, **quiet)

    with Client(scheduler_file=tmp_path / "scheduler.json", set_as_default=False, timeout=60) as client:
        yield client, start_worker
        client.shutdown()  # a nanny's own process would outlive a kill


@pytest.fixture
def cluster(scheduler):
    """Two workers that a test can kill."""
    client, start_worker = scheduler
    workers = [start_worker("--no-nanny") for _ in range(2)]
    client.wait_for_workers(2, timeout=60)
    return client, workers


def test_a_worker_as_the_guide_starts_it(scheduler, data, tmp_path, monkeypatch, caplog):
    client, start_worker = scheduler
    model = fm.make_method("meda").fit(data)
    store = fm.write_store(tmp_path / "s", model, data.paths, data.labels)
    wait = client.wait_for_workers
    monkeypatch.setattr(client, "wait_for_workers", lambda count: (start_worker(), wait(count, timeout=60)))
    monkeypatch.chdir(os.path.dirname(data.paths[0]))
    with fm.configure(client=client):
        assert model.predict(["0.png"]).tolist() == ["across"]
        assert "no workers" in caplog.text
        assert list(run_tasks(lambda _, n_jobs: thread_count(n_jobs), None, [None])) == [joblib.cpu_count()]
        fm.write_store(tmp_path / "s", model, data.paths[::-1], data.labels[::-1])
        with pytest.raises(ValueError, match="was rewritten"):
            fm.PegasosSVC().fit(store)


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count).values()


def kill_at_call(monkeypatch, owner, name, call, worker):
    calls, original = [], getattr(owner, name)

    def counted(*args):
        calls.append(1)
        if len(calls) == call:
            worker.kill()
        return original(*args)

    monkeypatch.setattr(owner, name, counted)


def test_encoding_survives_a_killed_worker(cluster, data, tmp_path, monkeypatch):
    from fastmeda.stores.journal import RowJournal

    client, workers = cluster
    monkeypatch.setattr("fastmeda._core.limits.BATCH_BYTES", 8000)
    fm.write_store(tmp_path / "local", fm.make_method("meda"), data.paths, data.labels)
    kill_at_call(monkeypatch, RowJournal, "append", 8, workers[0])
    with fm.configure(client=client):
        fm.write_store(tmp_path / "spread", fm.make_method("meda"), data.paths, data.labels)
    wait_until(lambda: len(client.nthreads()) == 1)
    assert min(tasks_run(client)) > 8
    for name in ("signatures.npy", "manifest.json"):
        assert (tmp_path / "spread" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_a_network_runs_on_workers(cluster, tiny, data):
    client, _ = cluster
    local = fm.make_method("dino", network=tiny, side=56).fit(data)
    with fm.configure(client=client):
        scores = fm.make_method("dino", network=tiny, side=56).fit(data).decision_function(data)
    assert_allclose(scores, local.decision_function(data), atol=1e-4)
    assert sum(tasks_run(client)) >= 4


def test_training_and_prediction_match_a_local_run(cluster, cli, folder, data, tmp_path, monkeypatch):
    from fastmeda.svm.sgd import Iterate

    client, workers = cluster
    cli("encode", folder, "-o", tmp_path / "s")
    train, spread = (
        ["train", tmp_path / "s", "--set", "solver=pegasos", "-o"],
        ["--scheduler", client.scheduler.address],
    )
    cli(*train, tmp_path / "local")
    cli(*train, tmp_path / "spread", *spread)
    assert min(tasks_run(client)) > 1
    kill_at_call(monkeypatch, Iterate, "split", 4, workers[1])
    cli(*train, tmp_path / "survivor", *spread)
    local, *others = (fm.load(tmp_path / name) for name in ("local", "spread", "survivor"))
    for other in others:
        assert_array_equal(other.head_.leaves()[0].classifier.svm_.coef_, local.head_.leaves()[0].classifier.svm_.coef_)
    assert json.loads(cli("evaluate", tmp_path / "spread", folder, "--json", *spread))["accuracy"] == 1
    with fm.configure(client=client):
        scores = local.decision_function(np.array(data.paths))
    assert_allclose(scores, local.decision_function(data.paths), atol=1e-4)
