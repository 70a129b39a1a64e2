import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import fastmeda as fm
from fastmeda import _native
from tests.samples import CLASSES, stripes


@pytest.fixture(params=_native.AVAILABLE)
def isa(request):
    before = _native.level
    _native.select(request.param)
    yield request.param
    _native.select(before)


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Class folders of stripes in three directions, eight images each. Read-only by agreement."""
    root, random = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for direction, name in enumerate(CLASSES):
        (root / name).mkdir()
        for i in range(8):
            Image.fromarray(stripes(random, [direction])).save(root / name / f"{i}.png")
    return root


@pytest.fixture(scope="session")
def data(folder):
    return fm.read_dataset(folder)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A multi-label table: each image shows one or two directions."""
    root, random = tmp_path_factory.mktemp("concepts"), np.random.default_rng(1)
    lines = ["path," + ",".join(CLASSES)]
    for i in range(36):
        shown = sorted({i % 3, i // 3 % 3})
        Image.fromarray(stripes(random, shown)).save(root / f"{i}.png")
        lines.append(f"{i}.png," + ",".join(str(int(each in shown)) for each in range(3)))
    (root / "labels.csv").write_text("\n".join(lines))
    return root / "labels.csv"


@pytest.fixture(scope="session", autouse=True)
def graph_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTMEDA_CACHE", str(tmp_path_factory.mktemp("graphs")))
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small DINOv2 with random weights."""
    from tests.networks import write_dinov2

    return write_dinov2(tmp_path_factory.mktemp("network"))


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process. Returns standard output, or the error line if `fails`."""
    from fastmeda.cli import main

    def run(*args, fails=False):
        monkeypatch.setattr(sys, "argv", ["fastmeda", *map(str, args)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return err.splitlines()[-1] if fails else out

    return run


@pytest.fixture
def spawn():
    """Starts Python processes, and ends those that a test leaves running."""
    started = []

    def start(*args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(subprocess.Popen([sys.executable, *map(str, args)], **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
