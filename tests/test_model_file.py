import io
import itertools
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import fastmeda as fm
from fastmeda.formats.state import fingerprint

FIXTURE = Path(__file__).parent / "formats" / "v1"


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


def rewritten(path, change, original=FIXTURE / "model.fmeda"):
    """A copy of the fixture, with valid checksums, whose members have gone through `change`."""
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as copy:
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
        ("model.json", lambda b: b.replace(b'"spread_"', b'"other_"'), "AppendPosition.other_ is not declared"),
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
    source = FIXTURE / "model.fmeda"
    expected, refusals = fingerprint(fm.load(source)), []
    for _ in range(25):
        (tmp_path / "m").write_bytes(damaged(source.read_bytes(), rng))
        try:
            assert fingerprint(fm.load(tmp_path / "m")) == expected
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all("not a usable fastmeda model" in message for message in refusals)


def misshapen_copies(original, path):
    """The file with one axis of one array longer or shorter, for each array that a prediction reads."""
    with zipfile.ZipFile(original) as archive:
        records = re.findall(r'"objective_": {\s*"array": (\d+)', archive.read("model.json").decode())
        names = set(archive.namelist()) - {"model.json", *(f"arrays/{number}.npy" for number in records)}
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in sorted(names)}
    for name, array in arrays.items():
        for axis, step in itertools.product(range(array.ndim), (-1, 1)):
            changed = npy(np.resize(array, array.shape + step * (np.arange(array.ndim) == axis)))
            yield rewritten(
                path, lambda n, content, name=name, changed=changed: changed if n == name else content, original
            )


@pytest.mark.parametrize("name", ["model", "probabilities", "pipeline"])
def test_every_misshapen_array_is_refused(tmp_path, name):
    for path in misshapen_copies(FIXTURE / f"{name}.fmeda", tmp_path / "m"):
        with pytest.raises(ValueError, match="^[^\n]*not a usable fastmeda model[^\n]*$"):
            fm.load(path)


def test_damaged_manifests_are_refused_or_unchanged(tmp_path, rng):
    source = FIXTURE / "store"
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
