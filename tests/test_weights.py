import dataclasses
import functools
import hashlib
import http.server
import json
import pickle
import threading
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import flowjax
from flowjax import FlowjaxError, load, save_weights
from flowjax.cli import main
from flowjax.models import FlowModel, FlowOutput
from flowjax.weights import BUNDLED, CHECKPOINTS, published
from flowjax.weights.bundled import read_bundled
from flowjax.weights.tensors import flatten
from flowjax.weights.torch_file import read_torch_tensors

from .helpers import mean_distance, moved_pair, random_estimator, texture


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path, estimate = tmp_path_factory.mktemp("weights") / "small.safetensors", random_estimator()
    save_weights(path, estimate.model, estimate.variables)
    return path


def test_our_file_restores_the_model_and_every_bit(tmp_path):
    saved = random_estimator("region-raft", 5, strips=4, form="paper", fine_dilations=(1, 2, 3))
    save_weights(tmp_path / "a.safetensors", saved.model, jax.tree.map(np.array, saved.variables))
    for name in (None, "region-raft"):
        loaded = load(name, tmp_path / "a.safetensors")
        assert loaded.model == saved.model
        np.testing.assert_equal(jax.device_get(loaded.variables), saved.variables)
    with pytest.raises(FlowjaxError, match=r"for fine_dilations=\(1, 2, 3\), not"):
        load(weights=tmp_path / "a.safetensors", fine_dilations=(1, 1, 2))


def test_half_precision_halves_the_file_and_refuses_what_it_cannot_hold(small_file, tmp_path):
    whole, path = load(weights=small_file), tmp_path / "half.safetensors"
    assert main(["convert", str(small_file), "-o", str(path), "--half"]) == 0
    assert path.stat().st_size < 0.51 * small_file.stat().st_size
    for name, tensor in flatten(load(weights=path).variables).items():
        assert tensor.dtype == np.float32
        np.testing.assert_allclose(tensor, flatten(whole.variables)[name], rtol=5e-4, atol=1e-7)
    huge = jax.tree.map(lambda tensor: 1e8 * np.asarray(tensor), whole.variables)
    with pytest.raises(FlowjaxError, match="beyond float16's range"):
        save_weights(path, whole.model, huge, half=True)


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_weights_need_no_network_and_find_a_known_shift(name, monkeypatch):
    monkeypatch.delattr(published, "_download")
    estimate = load(weights=name)
    assert estimate.model == flowjax.models.create(BUNDLED[name])
    assert len(read_bundled(name)) < 12e6
    frame = texture(300, 420)
    flow = estimate(frame[20:276, :384], frame[9:265, 27:411])
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), (-27, 11), atol=0.5)


def rewrite(source, target, edit=lambda tensors: None, **description):
    with safetensors.safe_open(source, "numpy") as file:
        stored = json.loads(file.metadata()["flowjax"])
    tensors = safetensors.numpy.load_file(source)
    edit(tensors)
    safetensors.numpy.save_file(tensors, target, {"flowjax": json.dumps(stored | description)})
    return target


BIAS = "params/feature_encoder/head/bias"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.pop(BIAS), f"missing: {BIAS}"),
        (lambda t: t.update(stray=np.zeros(1)), "extra: stray"),
        (lambda t: t.update({BIAS: np.zeros(3)}), rf"misshapen: {BIAS} is \(3,\), not \(128,\)"),
        (lambda t: t.update({BIAS: np.full(128, np.nan)}), f"not finite: {BIAS}"),
    ],
)
def test_loading_our_file_is_strict(small_file, tmp_path, edit, message):
    with pytest.raises(FlowjaxError, match=message):
        load(weights=rewrite(small_file, tmp_path / "a.safetensors", edit))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module.update_block.gru.convr.bias": None}, r"missing: update_block\.gru\.convr\.bias"),
        ({"module.att.weight": np.zeros(1)}, r"extra: att\.weight"),
        ({"module.fnet.conv1.weight": np.zeros((32, 1, 7, 7))}, r"misshapen: fnet\.conv1\.weight"),
    ],
)
def test_importing_is_strict_and_uses_the_files_names(real_data, tmp_path, change, message):
    tensors = read_torch_tensors((real_data / "weights/raft-small.pth").read_bytes()) | change
    kept = {name: tensor.copy() for name, tensor in tensors.items() if tensor is not None}
    safetensors.numpy.save_file(kept, tmp_path / "a.safetensors")
    with pytest.raises(FlowjaxError, match=message):
        load("raft-small", tmp_path / "a.safetensors")


def test_a_newer_format_asks_for_an_upgrade(small_file, tmp_path):
    with pytest.raises(FlowjaxError, match=r"format version 2.*upgrade"):
        load(weights=rewrite(small_file, tmp_path / "a.safetensors", format_version=2))


@pytest.mark.parametrize("name", ["raft", "region-raft"])
def test_weights_of_another_model_are_refused(small_file, name):
    with pytest.raises(FlowjaxError, match=f"weights of raft-small, not of {name}"):
        load(name, small_file)


def test_unknown_names_get_a_suggestion():
    with pytest.raises(FlowjaxError, match="Did you mean 'raft-small'"):
        load("raft_smal")
    with pytest.raises(FlowjaxError, match="Did you mean 'raft-sintel'"):
        load("raft", "raft-sintle")


@pytest.mark.parametrize("options", [{}, {"strips": 6, "fine_dilations": (1, 2, 3)}])
def test_the_compatible_form_starts_out_equal_to_raft(small_file, options):
    frames = moved_pair(75, 40)
    region = load("region-raft-small", small_file, iterations=2, **options)
    assert mean_distance(region(*frames), load(weights=small_file)(*frames)) < 1e-5


def test_the_paper_form_takes_raft_weights_only_on_request(small_file):
    with pytest.raises(FlowjaxError, match="allow_untrained"):
        load("region-raft-small", small_file, form="paper")
    paper = flatten(
        load("region-raft-small", small_file, form="paper", allow_untrained=True).variables
    )
    np.testing.assert_array_equal(paper[BIAS], flatten(load(weights=small_file).variables)[BIAS])
    np.testing.assert_array_equal(paper["params/strip_weights/logits"], [2, 1, 0, -1, -2, -3, -4])
    assert not any("flow1" in name for name in paper)


class OwnModel(FlowModel):
    gain: float = 1.0

    def setup(self):
        self.conv = flowjax.layers.Conv(2, 3)

    def estimate(self, frames1, frames2, initial_flow, **_):
        return FlowOutput(self.gain * self.conv(frames2 - frames1))


def test_a_users_own_model_saves_and_loads(tmp_path):
    estimate, frames = load(OwnModel(gain=2.0), "random"), moved_pair(9, 11)
    save_weights(tmp_path / "own.safetensors", estimate.model, estimate.variables)
    loaded = load(OwnModel(gain=2.0), tmp_path / "own.safetensors")
    np.testing.assert_array_equal(loaded(*frames), estimate(*frames))
    with pytest.raises(FlowjaxError, match="weights of OwnModel: pass that module"):
        load(weights=tmp_path / "own.safetensors")


class TouchesOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code_from_the_file(tmp_path):
    marker = tmp_path / "ran"
    payload = pickle.dumps({"state_dict": TouchesOnLoad(marker)})
    (tmp_path / "legacy.pth").write_bytes(payload)
    with zipfile.ZipFile(tmp_path / "zip.pth", "w") as archive:
        archive.writestr("archive/data.pkl", payload)
    for name in ("legacy.pth", "zip.pth"):
        with pytest.raises(FlowjaxError):
            load(weights=tmp_path / name)
    assert not marker.exists()
    pickle.loads(payload)
    assert marker.exists(), "the payload itself must work"


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.9999])
@pytest.mark.parametrize("ours", [True, False])
def test_truncated_weights_are_refused(request, tmp_path, ours, kept):
    source = request.getfixturevalue("small_file" if ours else "real_data")
    content = (source if ours else source / "weights/raft-small.pth").read_bytes()
    (tmp_path / "cut").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(FlowjaxError, match=r"cut: .*(truncated|empty)"):
        load(weights=tmp_path / "cut")


@pytest.fixture
def served(small_file, tmp_path, monkeypatch):
    """Serves raft-small's default checkpoint on loopback, and yields the served file."""
    content = small_file.read_bytes()
    file = tmp_path / f"small-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    file.write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{file.name}"
        entry = dataclasses.replace(CHECKPOINTS["raft-small-things"], url=url)
        monkeypatch.setitem(CHECKPOINTS, "raft-small-things", entry)
        monkeypatch.setenv("FLOWJAX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def test_a_published_checkpoint_is_downloaded_once(served, capsys):
    assert load("raft-small").weights == "raft-small-things"
    assert "100%" in capsys.readouterr().err
    served.unlink()
    assert load(weights="raft-small-things").model.small
    (published.cache_folder() / served.name).write_bytes(b"damaged")
    with pytest.raises(FlowjaxError, match="Delete it"):
        load("raft-small")


def test_spynets_licence_is_shown_before_it_is_fetched(served, monkeypatch, capsys):
    entry = dataclasses.replace(CHECKPOINTS["spynet-basicsr"], url="http://127.0.0.1:1/s-00.pth")
    monkeypatch.setitem(CHECKPOINTS, "spynet-basicsr", entry)
    with pytest.raises(FlowjaxError, match="Cannot download"):
        flowjax.load("spynet")
    assert "non-commercial" in capsys.readouterr().err


def test_a_download_with_the_wrong_hash_is_not_kept(served):
    served.write_bytes(served.read_bytes()[:-1])
    with pytest.raises(FlowjaxError, match="SHA-256"):
        load("raft-small")
    assert not published.cache_folder().exists()


def test_a_failed_download_gives_the_url_and_the_place(served):
    served.unlink()
    with pytest.raises(FlowjaxError) as error:
        load("raft-small")
    assert CHECKPOINTS["raft-small-things"].url in str(error.value)
    assert str(published.cache_folder() / served.name) in str(error.value)
