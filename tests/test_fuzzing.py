"""Damaged files either load or raise our own error, soon and in little memory."""

import json
import shutil
import sys

import numpy as np
import pytest

import flowjax
from flowjax.io import FLOW_FORMATS

from .helpers import random_estimator

TEN_MINUTES = pytest.param("600s", marks=pytest.mark.slow)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")


def fuzz(run_python, limit, files):
    result = run_python("-m", "tests.fuzzer", limit, *files)
    assert result.returncode == 0, result.stderr[-3000:]
    counts = json.loads(result.stdout)
    print(counts)
    assert counts["read"] > 0 < counts["refused"]
    assert counts["grown_bytes"] < 300e6


@pytest.mark.parametrize("limit", ["5000", TEN_MINUTES])
def test_flow_files(tmp_path, run_python, limit):
    flow = np.random.default_rng(0).normal(0, 9, (5, 7, 2))
    for suffix in FLOW_FORMATS:
        flowjax.write_flow(tmp_path / f"a{suffix}", flow, flow[..., 0] < 9)
    fuzz(run_python, limit, list(map(str, sorted(tmp_path.iterdir()))))


@pytest.mark.parametrize("limit", ["300", TEN_MINUTES])
def test_checkpoints(tmp_path, real_data, run_peer, run_python, limit):
    shutil.copy(real_data / "weights/raft-small.pth", tmp_path / "legacy.pth")
    run_peer("torch_resave.py", tmp_path / "legacy.pth", tmp_path / "zip.pth")
    estimate = random_estimator("region-raft-small")
    flowjax.save_weights(tmp_path / "own.safetensors", estimate.model, estimate.variables)
    fuzz(run_python, limit, sorted(tmp_path.iterdir()))
