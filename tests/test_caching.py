"""What the command line keeps between processes."""

import dataclasses
import json

import numpy as np
import pytest

import flowjax
from flowjax import traces
from flowjax.inference import compilation
from flowjax.models import create

from .helpers import mean_distance, moved_frames, moved_pair, random_estimator
from .tiny_training import Tiny

COUNTING = """
import collections, json, sys, jax
from flowjax.cli import main
from flowjax.models import FlowModel

counts, encode = collections.Counter(), FlowModel.encode_frames
jax.monitoring.register_event_listener(lambda event, **_: counts.update([event.split("/")[-1]]))
FlowModel.encode_frames = lambda *a, **k: counts.update(["traces"]) or encode(*a, **k)
assert main(sys.argv[1:]) == 0
print(json.dumps(counts))
"""


def test_a_second_prediction_traces_and_compiles_nothing(tmp_path, monkeypatch, run_python):
    monkeypatch.setenv("FLOWJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    estimate = random_estimator()
    flowjax.save_weights(weights := tmp_path / "w.safetensors", estimate.model, estimate.variables)
    first, second, flow, mask = (tmp_path / name for name in ("a.png", "b.png", "f.flo", "m.png"))
    counts = []
    for seed in range(2):
        frames = moved_pair(21, 34, seed)
        flowjax.write_image(first, frames[0])
        flowjax.write_image(second, frames[1])
        options = "--weights", weights, "--iterations", 2, "-o", flow, "--occlusion", mask
        result = run_python("-c", COUNTING, "predict", first, second, *options)
        assert result.returncode == 0, result.stderr
        counts.append(json.loads(result.stdout.splitlines()[-1]))
        assert mean_distance(flowjax.read_flow(flow)[0], estimate(*frames)) < 1e-4
    assert counts[0]["traces"] > 0
    assert "traces" not in counts[1]
    assert counts[1]["cache_hits"] == counts[1]["compile_requests_use_cache"] > 0


def test_kept_programs_stay_apart(tmp_path):
    frames, base = moved_frames(3, 24, 32), random_estimator(iterations=1)
    variants = base, base.with_iterations(2), dataclasses.replace(base, scale=0.5)

    def results():
        compilation._compile.cache_clear()
        return [*(estimate(*frames[:2]) for estimate in variants), *base.video(frames)]

    expected = results()
    traces.keep_in(tmp_path)
    np.testing.assert_allclose(results(), expected, atol=1e-4)
    assert len(list(tmp_path.iterdir())) == 5  # A video has two.


@pytest.mark.parametrize("change", ["damage", "source", "subject", "own model"])
def test_what_may_be_stale_is_traced_again(tmp_path, monkeypatch, change):
    model = Tiny() if change == "own model" else create("raft")
    traces.keep_in(tmp_path)
    traces.recall(model, 1, lambda: b"old")
    assert (traces.recall(model, 1, lambda: b"new") == b"old") == (change != "own model")
    if change == "damage":
        (file,) = tmp_path.iterdir()
        file.write_bytes(file.read_bytes()[:-1])
    if change == "source":
        monkeypatch.setattr(traces, "_code_digest", lambda: "another")
    assert traces.recall(model, 1 + (change == "subject"), lambda: b"new") == b"new"


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    traces.keep_in(tmp_path / "file/cache")
    assert traces.recall(create("raft"), 1, lambda: b"new") == b"new"
