import os
import resource
import shutil
import signal

import filelock
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import fastmeda as fm
from tests.samples import wait_until


@pytest.fixture
def own(folder, tmp_path):
    return fm.read_dataset(shutil.copytree(folder, tmp_path / "images"))


@pytest.fixture
def encoder(data):
    return make_pipeline(fm.DenseSIFT(), fm.MEDAEncoder(3)).fit(data.paths)


@pytest.fixture
def extracted(monkeypatch):
    calls, original = [], fm.DenseSIFT.apply
    monkeypatch.setattr(fm.DenseSIFT, "apply", lambda self, item: calls.append(item) or original(self, item))
    monkeypatch.setattr("fastmeda._core.limits.BATCH_BYTES", 8000)
    return calls


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_store_is_plain_numpy_and_trains_a_model(data, tmp_path, dtype):
    store = fm.write_store(tmp_path, fm.make_method("meda"), data.paths, data.labels, dtype=dtype)
    assert_array_equal(np.load(tmp_path / "signatures.npy"), store.encoder.transform(data.paths).astype(dtype))
    model = fm.make_method("multi-meda").fit(store)
    assert_allclose(model.decision_function(store), model.decision_function(data.paths), atol=0.01)
    assert_array_equal(fm.PegasosSVC().fit(store).predict(store), data.labels)


def test_encoders_do_not_mix(data, tmp_path):
    first, second = (
        fm.write_store(tmp_path / str(n), fm.make_method("meda"), data.paths[n:], data.labels[n:]) for n in (0, 1)
    )
    for model in (fm.make_method("meda"), fm.PegasosSVC()):
        with pytest.raises(ValueError, match="another encoder"):
            model.fit(first).predict(second)
    with pytest.raises(ValueError, match="n_bins=10 and not 5"):
        fm.make_method("multi-meda", n_bins=5).fit(first)
    with pytest.raises(ValueError, match="step=4 and not 8"):
        fm.write_store(first.path, fm.make_method("meda", step=8), data.paths, data.labels)
    with pytest.raises(ValueError, match="another fit"):
        fm.write_store(first.path, second.encoder, data.paths, data.labels)
    assert_array_equal(fm.FeatureStore(first.path).signatures, first.signatures)


def test_only_new_and_changed_files_are_encoded(own, encoder, extracted, tmp_path):
    fm.write_store(tmp_path / "s", encoder, own.paths[2:])
    before = os.stat(own.paths[5])
    shutil.copyfile(own.paths[20], own.paths[5])
    os.utime(own.paths[5], ns=(before.st_atime_ns, before.st_mtime_ns))
    os.remove(own.paths[-1])
    extracted.clear()
    for _ in range(2):
        store = fm.write_store(tmp_path / "s", encoder, own.paths[:-1], own.labels[:-1])
    assert sorted(extracted) == [own.paths[i] for i in (0, 1, 5)]
    assert_array_equal(store.signatures, encoder.transform(own.paths[:-1]))
    assert_array_equal(store.labels, own.labels[:-1])


def test_an_update_loses_nothing_unasked(data, encoder, tmp_path):
    fm.write_store(tmp_path, encoder, data.paths, data.labels)
    for paths, labels, message in [
        (data.paths[:5], data.labels[:5], "would lose the rows of 19 files"),
        (data.paths, None, "would lose its labels"),
        (data.paths, data.labels[:, None], "labels must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.write_store(tmp_path, encoder, paths, labels)
    assert_array_equal(fm.read_dataset(tmp_path).labels, data.labels)
    assert len(fm.write_store(tmp_path, encoder, data.paths[:5], prune=True)) == 5
    (tmp_path / "encoder.fmeda").unlink()
    with pytest.raises(FileNotFoundError, match="encoder.fmeda"):
        fm.write_store(tmp_path, make_pipeline(fm.DenseSIFT(), fm.BoWEncoder(384)), data.paths)


def test_a_store_from_a_plain_pipeline_trains(data, encoder, cli, tmp_path):
    store = fm.write_store(tmp_path / "s", encoder, data.paths, data.labels)
    cli("train", store.path, "-o", tmp_path / "m")
    assert_array_equal(fm.load(tmp_path / "m").predict(data), data.labels)
    with pytest.raises(ValueError, match="MEDA signatures, not descriptors"):
        fm.MultiMEDAClassifier().fit(store[:], data.labels)


def test_a_bad_file_is_named_and_finished_work_is_kept(own, encoder, extracted, tmp_path, caplog):
    os.truncate(own.paths[17], 100)
    with pytest.raises(fm.UnreadableFileError, match=own.paths[17]):
        fm.write_store(tmp_path / "s", encoder, own.paths, own.labels)
    with pytest.raises(ValueError, match="unfinished"):
        fm.FeatureStore(tmp_path / "s")
    extracted.clear()
    store = fm.write_store(tmp_path / "s", encoder, own.paths, own.labels, skip_bad=True)
    assert own.paths[17] in caplog.text
    assert min(extracted) == own.paths[15]
    kept = own.take(np.arange(24) != 17)
    assert (store.paths, store.labels.tolist()) == (kept.paths, kept.labels.tolist())
    assert_array_equal(store.signatures, encoder.transform(kept.paths))


@pytest.mark.parametrize("update", [False, True])
def test_a_crash_at_every_write_is_resumed(data, encoder, extracted, tmp_path, monkeypatch, update):
    expected, countdown = encoder.transform(data.paths), [-1]

    def crashing(function):
        def wrapper(*args, **options):
            countdown[0] -= 1
            if countdown[0] == 0:
                raise KeyboardInterrupt
            return function(*args, **options)

        return wrapper

    for name in ("fsync", "replace", "unlink"):
        monkeypatch.setattr(os, name, crashing(getattr(os, name)))
    for step in range(1, 100):
        path = tmp_path / str(step)
        if update:
            fm.write_store(path, encoder, data.paths[::2])
        countdown[0] = step
        try:
            fm.write_store(path, encoder, data.paths)
            break
        except KeyboardInterrupt:
            assert_array_equal(fm.write_store(path, encoder, data.paths).signatures, expected)
            assert {file.name for file in path.glob("[!.]*")} == {"encoder.fmeda", "manifest.json", "signatures.npy"}
    assert 12 < step < 99


def test_two_writers_and_foreign_folders_are_refused(data, encoder, tmp_path):
    with filelock.FileLock(tmp_path / "s" / ".lock"), pytest.raises(OSError, match="another process"):
        fm.write_store(tmp_path / "s", encoder, data.paths)
    with pytest.raises(FileExistsError, match="other files"):
        fm.write_store(tmp_path, encoder, data.paths)


def test_a_store_that_cannot_fit_says_so_first(data, encoder, extracted, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="the store needs.*float16"):
        fm.write_store(tmp_path, encoder, data.paths)
    assert not extracted


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, "full disk"])
def test_the_same_command_carries_on(data, spawn, cli, tmp_path, ending):
    for i, path in enumerate(data.paths * 100):
        (tmp_path / "many" / str(i % 3)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "many" / str(i % 3) / f"{i}.png").symlink_to(path)
    command = ["encode", tmp_path / "many", "--method", "meda", "--threads", 1, "-o"]

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000 if ending == "full disk" else -1, -1))

    process = spawn("-m", "fastmeda", *command, tmp_path / "broken", preexec_fn=prepare)
    if ending != "full disk":
        wait_until((tmp_path / "broken" / "rows.partial").exists)
        process.send_signal(ending)
    errors = process.communicate()[1]
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert ("no space left" in errors) == (ending == "full disk")
    assert not (tmp_path / "broken" / "signatures.npy").exists()
    for name in ("broken", "whole"):
        cli(*command, tmp_path / name)
    for file in (tmp_path / "whole").glob("[!.]*"):
        assert file.read_bytes() == (tmp_path / "broken" / file.name).read_bytes()


def zero_rows(rows):
    rows[6:9] = 0


def flip_a_bit(rows):
    rows.view(np.uint8)[7, 100] ^= 1


def swap_rows(rows):
    rows[[7, 20]] = rows[[20, 7]]


@pytest.mark.parametrize("damage", [zero_rows, flip_a_bit, swap_rows])
def test_damaged_rows_are_noticed_and_mended(data, extracted, tmp_path, damage):
    model = fm.make_method("meda", n_bins=3).fit(data)
    whole = np.array(fm.write_store(tmp_path, model, data.paths, data.labels))
    damage(rows := np.load(tmp_path / "signatures.npy", mmap_mode="r+"))
    rows.flush()
    for use in (model.predict, fm.make_method("meda", n_bins=3).fit, fm.PegasosSVC().fit, np.array, lambda s: s[7]):
        with pytest.raises(ValueError, match="damaged rows.*encode"):
            use(fm.FeatureStore(tmp_path))
    assert_array_equal(fm.FeatureStore(tmp_path)[:6], whole[:6])
    spoilt = (rows != whole).any(axis=1)
    extracted.clear()
    assert_array_equal(fm.write_store(tmp_path, model, data.paths, data.labels), whole)
    assert sorted(extracted) == data.take(spoilt).paths


def test_a_store_that_was_cut_short_is_mended(data, encoder, tmp_path):
    whole = np.array(fm.write_store(tmp_path, encoder, data.paths))
    os.truncate(tmp_path / "signatures.npy", 5000)
    with pytest.raises(ValueError, match="encode command again"):
        fm.FeatureStore(tmp_path)
    assert_array_equal(fm.write_store(tmp_path, encoder, data.paths), whole)


def test_damage_to_an_unfinished_store_is_not_kept(own, encoder, extracted, tmp_path):
    expected, last = encoder.transform(own.paths), shutil.move(own.paths[-1], tmp_path / "aside.png")
    open(own.paths[-1], "wb").close()
    with pytest.raises(fm.UnreadableFileError):
        fm.write_store(tmp_path / "s", encoder, own.paths)
    np.memmap(tmp_path / "s" / "rows.partial", mode="r+")[12_000:13_000] = 0
    shutil.move(last, own.paths[-1])
    assert_array_equal(fm.write_store(tmp_path / "s", encoder, own.paths), expected)


def test_changed_files_are_counted(own, encoder, tmp_path, caplog):
    store = fm.write_store(tmp_path / "s", encoder, own.paths, own.labels)
    os.remove(own.paths[0])
    fm.PegasosSVC().fit(store)
    assert "changed" not in caplog.text
    for path in own.paths[1:3]:
        shutil.copyfile(own.paths[20], path)
    fm.PegasosSVC().fit(store)
    assert "2 files" in caplog.text


def test_a_resumed_fit_on_replaced_files_starts_again(tmp_path, monkeypatch):
    monkeypatch.setattr("fastmeda.models.training._MOST_IMAGES_WITHOUT_STORE", 10)
    y, paths = np.arange(30) % 2, [tmp_path / f"{i}.npy" for i in range(30)]
    sets = np.random.default_rng(0).normal(size=(30, 50, 4)) * (1 + y[:, None, None])
    model = fm.make_method("meda", descriptors="given")
    with fm.configure(work_dir=tmp_path / "work"):
        for path, values in zip(paths, sets, strict=True):
            np.save(path, 255 * values + 1000)
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            patch.setattr(fm.AutoSVC, "_fit", None)
            model.fit(paths, y)
        for path, values in zip(paths, sets, strict=True):
            np.save(path, values)
        assert model.fit(paths, y).score(list(sets), y) == 1
