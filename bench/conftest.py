"""Each benchmark is a race: our call and its peers, timed in one run, with a target for each ratio."""

import ctypes.util
import os
import time

import pytest
from threadpoolctl import threadpool_limits

import fastmeda as fm
from fastmeda import _native

RESULTS = []
ROUNDS, SECONDS_A_TURN = 5, 0.08


def pytest_addoption(parser):
    parser.addoption("--caltech", help="A Caltech-101 folder, for the whole experiment. Without it, a small stand-in.")
    parser.addoption("--scenes", help="A Scene-15 folder that holds train/ and test/, for the dino methods.")


def fastest(call):
    """The least time of the calls that fit in one turn."""
    times, deadline = [], time.perf_counter() + SECONDS_A_TURN
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture(autouse=True, scope="session")
def one_core():
    import cv2

    cv2.setNumThreads(1)
    ctypes.CDLL(ctypes.util.find_library("vl")).vl_set_num_threads(ctypes.c_size_t(1))
    with threadpool_limits(1), fm.configure(threads=1):
        yield


@pytest.fixture
def race(benchmark, request):
    """race(ours, peer=(call, target), ...). `scaled=False` marks a target that holds for every instruction set.

    In place of a call, a peer may be the seconds that it took, or that are allowed.
    """

    def run(ours, *, rounds=ROUNDS, scaled=True, **peers):
        benchmark.pedantic(ours, rounds=rounds)
        calls = {name: peer for name, (peer, _) in peers.items() if callable(peer)}
        if benchmark.disabled:
            for call in calls.values():
                call()
            return
        # Turns alternate, so that a busy spell on the machine meets both sides.
        best = {name: float("inf") if name in calls else peer for name, (peer, _) in peers.items()}
        best[None] = benchmark.stats["min"]
        for turn in range(rounds):
            for name, call in [*([(None, ours)] if rounds > 1 else []), *calls.items()]:
                if turn < 2 or best[name] < 1:
                    best[name] = min(best[name], fastest(call))
        for name, (_, target) in peers.items():
            halved = scaled and _native.level != "avx512" and "targets" in request.node.nodeid
            row = {"case": request.node.name.removeprefix("test_"), "peer": name, "target": target / (1 + halved)}
            row |= {"ours_ms": 1e3 * best[None], "peer_ms": 1e3 * best[name], "ratio": best[name] / best[None]}
            benchmark.extra_info.setdefault("races", []).append(row)
            RESULTS.append(row)

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if not RESULTS:
        return
    terminalreporter.section(f"ratios to peers ({_native.level}, {os.cpu_count()} cores)")
    terminalreporter.line(f"{'case':44}{'peer':16}{'ours ms':>11}{'peer ms':>11}{'ratio':>9}{'target':>8}")
    for row in RESULTS:
        figures = "{case:44}{peer:16}{ours_ms:11.3f}{peer_ms:11.3f}{ratio:9.2f}{target:8.2f}".format(**row)
        terminalreporter.line(figures + ("" if row["ratio"] >= row["target"] else "  MISSED"))
