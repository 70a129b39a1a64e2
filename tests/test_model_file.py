import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import fastmeda as fm
from fastmeda._core import model_file

FIXTURES = sorted((Path(__file__).parent / "formats").glob("v*"))


@pytest.mark.parametrize("version", FIXTURES, ids=lambda path: path.name)
def test_files_of_every_format_version_open(version):
    expected, model = np.load(version / "expected.npz"), fm.load(version / "model.fmeda")
    assert_allclose(model.predict_proba(expected["images"]), expected["probabilities"], atol=0.02)
    store = fm.FeatureStore(version / "store")
    assert_array_equal(store.labels, expected["labels"])
    assert_allclose(store.signatures, store.encoder.transform(expected["images"]), atol=0.02)
    assert_array_equal(fm.load(version / "store/method.fmeda").fit(store).predict(store), store.labels)


def test_the_current_fixture_holds_every_kind_of_step():
    folder = FIXTURES[-1]
    text = "".join(zipfile.ZipFile(file).read("model.json").decode() for file in folder.rglob("*.fmeda"))
    assert folder.name == f"v{model_file.VERSION}"
    assert [tag for tag in model_file._classes if f'"step": "{tag}"' not in text] == []


def test_an_unknown_step_is_refused_and_the_old_file_kept(tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(TypeError, match="cannot save this SVC"):
        fm.save(make_pipeline(fm.DenseSIFT(), SVC()), tmp_path / "m")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space.*m.fmeda"):
        fm.save(fm.DenseSIFT(), tmp_path / "m.fmeda")
    assert not list(tmp_path.iterdir())


def rewritten(path, change):
    """A copy of the fixture, with valid checksums, whose members have gone through `change`."""
    with zipfile.ZipFile(FIXTURES[-1] / "model.fmeda") as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, change(name, source.read(name)))
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda b: b.replace(b'"version": 1', b'"version": 99'), "version 99"),
        ("model.json", lambda b: b.replace(b'"dense-sift"', b'"os.system"'), "unknown step"),
        ("model.json", lambda b: b.replace(b'"classes_"', b'"__class__"'), "unknown step"),
        ("arrays/0.npy", lambda b: npy(np.array([print], object)), "not a usable"),
        ("arrays/0.npy", lambda b: npy(np.ones(1)).replace(b"(1,), }" + b" " * 14, b"(100000000000000,), }"), "limit"),
    ],
)
def test_hostile_files_are_refused(tmp_path, member, change, message):
    with pytest.raises(ValueError, match=message):
        fm.load(rewritten(tmp_path / "m", lambda name, content: change(content) if name == member else content))


def damaged(content, random):
    place = random.integers(len(content))
    tail = b"" if random.random() < 0.2 else bytes([content[place] ^ 1 << random.integers(8)]) + content[place + 1 :]
    return content[:place] + tail


def test_damaged_models_are_refused_or_unchanged(tmp_path, rng):
    source = FIXTURES[-1] / "model.fmeda"
    expected, refusals = model_file.fingerprint(fm.load(source)), []
    for _ in range(25):
        (tmp_path / "m").write_bytes(damaged(source.read_bytes(), rng))
        try:
            assert model_file.fingerprint(fm.load(tmp_path / "m")) == expected
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all("not a usable fastmeda model" in message for message in refusals)


def test_misshapen_arrays_never_reach_the_kernels(tmp_path, rng):
    """Under the sanitizers, this shows that no shape in a file leads a kernel out of bounds."""
    images, outcomes = np.load(FIXTURES[-1] / "expected.npz")["images"][:1], set()

    def misshape(name, content):
        if name == "model.json" or rng.random() > 0.03:
            return content
        array = np.load(io.BytesIO(content))
        return npy(np.resize(array, np.maximum(0, array.shape + rng.choice([-9, -1, 1, 40], array.ndim))))

    for _ in range(20):
        model = fm.load(rewritten(tmp_path / "m", misshape))
        try:
            outcomes.add(type(model.decision_function(images)))
        except (ValueError, IndexError) as error:
            outcomes.add(type(error))
    assert ValueError in outcomes


def test_damaged_manifests_are_refused_or_unchanged(tmp_path, rng):
    source = FIXTURES[-1] / "store"
    for name in ("signatures.npy", "encoder.fmeda"):
        (tmp_path / name).symlink_to(source / name)
    content = (source / "manifest.json").read_bytes()
    for _ in range(40):
        (tmp_path / "manifest.json").write_bytes(changed := damaged(content, rng))
        try:
            fm.FeatureStore(tmp_path)
        except ValueError:
            continue
        assert json.loads(changed) == json.loads(content)
