"""Small random networks, and the published weights, which are downloaded on the first run."""

import csv
import io
import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_images

import fastmeda as fm
from fastmeda import reference
from fastmeda.network import runtime, weights
from tests import networks
from tests.samples import stripes

PHOTOS = load_sample_images().images
SMALL = "facebook/dinov2-small"


def square(photo, side):
    return np.asarray(Image.fromarray(photo).resize((side, side), Image.Resampling.BICUBIC))


def cosines(left, right):
    return (left * right).sum(axis=-1) / np.linalg.norm(left, axis=-1) / np.linalg.norm(right, axis=-1)


def oracle(folder, picture, layer):
    config = json.loads((folder / "config.json").read_text())
    return reference.dinov2(picture / 255, load_file(folder / "model.safetensors"), config, layer)


def published(name):
    try:
        return weights.locate(name).parent
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the weights cannot be downloaded")


@pytest.mark.parametrize("registers", [0, 4])
@pytest.mark.parametrize("side", [14, 56, 98, 140])
def test_the_graph_matches_its_oracle(tmp_path, registers, side):
    folder, picture = networks.write_dinov2(tmp_path, side, registers), square(PHOTOS[0], side)
    found = fm.NetworkPatches(folder, side, layers=(3, -1), precision="float32").extract(picture)
    for index, layer in enumerate((3, networks.LAYERS)):
        summary, patches = oracle(folder, picture, layer)
        one = fm.SelectLayer(index, 2).apply(found)
        assert_allclose(one.values, patches, atol=2e-4)
        assert_allclose(one.summary, summary, atol=2e-4)
    assert cosines(fm.NetworkPatches(folder, side).extract(picture).values, patches).min() > 0.999
    assert_array_equal(found.xy[[0, -1]], [[6.5, 6.5], [side - 7.5, side - 7.5]])


@pytest.mark.parametrize("name", [SMALL, "facebook/dinov2-with-registers-small"])
def test_the_published_weights(name):
    folder, on_white = published(name), np.pad(PHOTOS[1], [(300, 300), (200, 200), (0, 0)], constant_values=255)
    pictures = [square(photo, 224) for photo in (*PHOTOS, on_white)]
    exact, quick = (list(fm.NetworkPatches(name, precision=p).transform(pictures)) for p in ("float32", "int8"))
    assert_allclose(exact[0].values, oracle(folder, pictures[0], 12)[1], atol=5e-3)
    assert np.mean([cosines(a.values, b.values) for a, b in zip(exact, quick, strict=True)]) > 0.99


@pytest.mark.parametrize("name", ["dino", "dino-fast"])
def test_the_methods_learn_from_one_photo_a_class(name, tmp_path):
    published(SMALL)
    model = fm.make_method(name).fit([photo[:, :400] for photo in PHOTOS], ["temple", "flower"])
    fm.save(model, tmp_path / "m")
    mirrored = [photo[50:, :100:-1] for photo in PHOTOS]
    assert fm.load(tmp_path / "m").predict(mirrored).tolist() == ["temple", "flower"]


def test_unsigned_weights_give_the_same_tokens(tiny, monkeypatch):
    """They are what a processor without VNNI runs."""
    found = []
    for saturates in (False, True)[runtime._products_saturate() :]:
        monkeypatch.setattr(runtime, "_products_saturate", lambda saturates=saturates: saturates)
        runtime._prepare.cache_clear()
        found.append(fm.NetworkPatches(tiny, 56).extract(PHOTOS[0]).values)
    runtime._prepare.cache_clear()
    assert cosines(found[0], found[-1]).min() > 0.9999


def dino(tiny, **settings):
    return fm.make_method("dino", network=tiny, side=56, **settings)


def test_signatures_do_not_depend_on_the_batch_or_the_threads(tiny, data):
    one, two = (dino(tiny, n_jobs=threads).fit(data).encoder_ for threads in (1, 2))
    together = one.transform(data.paths)
    assert_array_equal(together, two.transform(data.paths))
    assert_array_equal(together[5], two.transform(data.paths[5:6])[0])


def test_each_image_passes_through_the_network_once(tiny, data, monkeypatch):
    calls, original = [], runtime.Network.run
    monkeypatch.setattr(runtime.Network, "run", lambda *arguments: calls.append(1) or original(*arguments))
    model = dino(tiny).fit(data)
    assert (len(calls), len(model.head_.leaves())) == (len(data), 4)
    monkeypatch.setattr("fastmeda.encoders.recall._MOST_BYTES", 0)
    assert_array_equal(dino(tiny).fit(data).decision_function(data), model.decision_function(data))


@pytest.mark.parametrize("name", ["meda", "multi-meda", "bow", "gaussian", "fisher", "vlad", "fusion", "best"])
def test_any_method_takes_patches(name, tiny, data):
    model = fm.make_method(name, descriptors="network", network=tiny, side=98).fit(data)
    assert model.score(data) == 1


def test_deep_images_give_the_same_patches(tiny):
    image, extractor = stripes(np.random.default_rng(0), [0]), fm.NetworkPatches(tiny, 56)
    assert_array_equal(extractor.extract(image.astype(np.uint16) * 16).values, extractor.extract(image).values)


def test_a_cache_keeps_the_class_token(tiny, data, tmp_path):
    sets, encoder = fm.NetworkPatches(tiny, 28).transform(data.paths[:3]), fm.SummaryEncoder()
    expected = [np.append(found.summary, found.values.mean(axis=0)) for found in sets]
    assert_allclose(encoder.fit_transform(sets.cache(tmp_path / "cache")), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("map", ("n", 3, "h", "w")), ("tokens", ("n", 3, "h", "w")), ("tokens", (1, 3, 32, 48)), ("map", (1, 32, 48, 3))],
)
def test_a_users_own_graph(kind, shape, data, tmp_path):
    file = networks.write_onnx(tmp_path / "net.onnx", kind, shape)
    height, width = (32, 48) if 48 in shape else (40, 40)
    picture = PHOTOS[0][200 : 200 + height, 200 : 200 + width]
    standard = (picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = np.einsum("yixjc,fcij->yxf", standard.reshape(height // 8, 8, width // 8, 8, 3), networks.FILTERS)
    found = fm.NetworkPatches(file, 40).extract(picture)
    assert_allclose(found.values, expected.reshape(-1, 12), atol=1e-3)
    assert_allclose(found.summary, expected.mean(axis=(0, 1)), atol=1e-3)
    assert (found.image_size, found.xy[1].tolist()) == ((width, height), [11.5, 3.5])
    assert fm.make_method("dino", network=str(file), side=64).fit(data).score(data) > 0.9


def test_the_commands(tiny, cli, folder, tmp_path):
    chosen = ["--set", f"network={tiny}", "--set", "side=56"]
    cli("encode", folder, "-o", tmp_path / "s", "--method", "dino", *chosen)
    cli("train", tmp_path / "s", "-o", tmp_path / "m")
    assert json.loads(cli("evaluate", tmp_path / "m", folder, "--json"))["accuracy"] == 1
    assert (
        "/down/" in next(csv.DictReader(io.StringIO(cli("rank", tmp_path / "m", folder, "--concept", "down"))))["path"]
    )
    assert json.loads(cli("info", tmp_path / "m", "--json"))["method"] == "dino"
    assert {"dino", "dino-fast", "gaussian"} < set(json.loads(cli("compare", folder, "--runs", 1, "--json", *chosen)))


@pytest.mark.parametrize("at_hand", [False, True])
def test_compare_never_downloads_unasked(data, at_hand, monkeypatch, caplog):
    from fastmeda.cli import compare

    caplog.set_level("INFO", "fastmeda")
    monkeypatch.setattr(weights, "_in_hub_cache", lambda name: "there" if at_hand else None)
    assert ("dino" in compare._default_methods(data, {})) == at_hand
    assert ("--methods dino" in caplog.text) != at_hand


def test_weights_are_known_by_their_content(cli, folder, data, tmp_path):
    first = networks.write_dinov2(tmp_path / "first")
    fm.save(dino(first).fit(data), tmp_path / "m")
    expected = cli("predict", tmp_path / "m", folder)
    moved = shutil.move(first, tmp_path / "moved")
    assert "--network" in cli("predict", tmp_path / "m", folder, fails=True)
    assert cli("predict", tmp_path / "m", folder, "--network", moved) == expected
    assert dino(moved).fit(data).encoder_.identity_ == fm.load(tmp_path / "m").encoder_.identity_
    networks.write_dinov2(first, seed=1)
    assert "other weights" in cli("predict", tmp_path / "m", folder, fails=True)


def test_a_damaged_cached_graph_is_built_again(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTMEDA_CACHE", str(tmp_path))
    extractor = fm.NetworkPatches(tiny, 42)
    expected = extractor.extract(PHOTOS[0]).values
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    np.memmap(largest, mode="r+")[50_000:60_000] = 0
    for can_build in (True, False):
        runtime._prepare.cache_clear()
        if not can_build:
            monkeypatch.setattr("fastmeda.network.dinov2.build_graph", None)
        assert_array_equal(extractor.extract(PHOTOS[0]).values, expected)


def test_faults_get_one_line(tiny, cli, folder, tmp_path, monkeypatch):
    def error(*settings):
        options = [part for setting in settings for part in ("--set", setting)]
        return cli("train", folder, "-o", tmp_path / "m", "--method", "dino", *options, fails=True)

    cut, flipped, other = (shutil.copytree(tiny, tmp_path / name) for name in ("cut", "flipped", "other"))
    os.truncate(cut / "model.safetensors", 100_000)
    (flipped / "model.safetensors").rename(flipped / ("0" * 64))  # as the hub's cache names a file by its hash
    (flipped / "model.safetensors").symlink_to("0" * 64)
    (other / "config.json").write_text('{"model_type": "resnet"}')
    (tmp_path / "junk.onnx").write_text("no graph")
    for network, cause in [
        (cut, "damaged; delete it"),
        (flipped, "damaged; delete it"),
        (other, "export any other network"),
        (tmp_path / "junk.onnx", "must take one float32 RGB image"),
        (networks.write_onnx(tmp_path / "pooled.onnx", "pooled"), "pooled over the image"),
        (tmp_path / "nowhere", "does not exist"),
        (folder, "must be a .onnx file, or a folder"),
    ]:
        assert cause in error(f"network={network}")
    assert "multiple of the network's patch size, 14" in error(f"network={tiny}", "side=100")
    assert "from 1 to 8" in error(f"network={tiny}", "layers=9")
    assert "no other descriptors" in error("descriptors=dog")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "fastmeda[network]" in error(f"network={tiny}", "side=70")


def test_no_connection_gets_one_line(spawn, folder, tmp_path):
    with socket.socket() as closed:  # bound and not listening, so it refuses
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = ["-m", "fastmeda", "train", folder, "-o", tmp_path / "m", "--method", "dino", "-q"]
        errors = spawn(*command, env=os.environ | hub | {"NO_PROXY": "127.0.0.1"}).communicate()[1]
    (line,) = errors.splitlines()
    assert "cannot download" in line and "folder" in line


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_cached_weights_open_no_connection(folder, tmp_path):
    published(SMALL)
    plain = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    train = ["train", folder, "-o", tmp_path / "m", "--method", "dino-fast"]
    for command in (train, ["predict", tmp_path / "m", folder / "down"]):
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o", tmp_path / "trace"]
        subprocess.run([*trace, sys.executable, "-m", "fastmeda", *command], check=True, capture_output=True, env=plain)
        assert "AF_INET" not in (tmp_path / "trace").read_text()


def test_layers_come_in_the_networks_order(tiny):
    found = [fm.NetworkPatches(tiny, 28, layers=layers).extract(PHOTOS[0]) for layers in [(3, 8), (8, 3), (8, -6)]]
    for other in found[1:]:
        assert_array_equal(other.values, found[0].values)


def test_no_output_overwrites_the_weights(cli, folder, tmp_path):
    checkpoint, graph = networks.write_dinov2(tmp_path / "w"), networks.write_onnx(tmp_path / "net.onnx", "map")
    for network, file in [(checkpoint, checkpoint / "model.safetensors"), (graph, graph)]:
        chosen, before = ["--set", f"network={network}", "--set", "side=56"], file.read_bytes()
        cli("train", folder, "-o", tmp_path / "m", "--method", "dino", *chosen)
        for command in [
            ["train", folder, "-o", file, "--method", "dino", *chosen],
            ["evaluate", tmp_path / "m", folder, "--report", file],
            ["compare", folder, "--methods", "dino", "--report", file, *chosen],
        ]:
            assert "an input of this command" in cli(*command, fails=True)
        assert file.read_bytes() == before


def test_a_store_notices_moved_and_replaced_weights(cli, folder, tmp_path):
    first = networks.write_dinov2(tmp_path / "first")
    encode = ["encode", folder, "-o", tmp_path / "s", "--method", "dino", "--set", "side=56"]
    cli(*encode, "--set", f"network={first}")
    moved = shutil.move(first, tmp_path / "moved")
    assert "--network" in cli(*encode, "--set", f"network={moved}", fails=True)
    cli(*encode, "--set", f"network={first}", "--network", moved)
    networks.write_dinov2(first, seed=1)
    assert "other weights" in cli(*encode, "--set", f"network={first}", fails=True)
