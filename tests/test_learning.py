"""Long checks that training learns."""

import json

import numpy as np
import pytest

import flowjax
from flowjax.cli import main

from .tiny_training import logged

pytestmark = pytest.mark.slow


def train(run_python, *arguments):
    """In a process of its own, which has one device rather than the tests' four."""
    result = run_python("train.py", *arguments)
    print(result.stderr)
    assert result.returncode == 0


def test_quickstart_halves_the_zero_flow_error_on_unseen_scenes(run_python, tmp_path):
    train(run_python, "quickstart", "--workdir", tmp_path)
    errors, zero = (logged(tmp_path, f"synthetic/{name}") for name in ("epe", "zero_flow_epe"))
    assert errors[max(errors)] < zero[max(zero)] / 2
    logits = flowjax.load(weights=tmp_path).variables["params"]["strip_weights"]["logits"]
    assert np.all(abs(logits - 2) > 0.01)


def test_real_pairs_are_overfitted_through_tf_data(run_python, real_data, tmp_path):
    source = '{dataset="kitti-2015", scale=[0, 0], flip=false, erase=0}'
    train(
        run_python,
        *("quickstart", "--workdir", tmp_path, "--data-dir", real_data, "--data", source),
        *("--crop", 375, 1242, "--batch-size", 1, "--steps", 280, "--validation", "[]"),
    )
    command = f"eval --dataset kitti-2015 --iterations 2 --padding centred --weights {tmp_path}"
    assert main([*command.split(), f"--data-dir={real_data}", f"--json={tmp_path}/r.json"]) == 0
    error = json.loads((tmp_path / "r.json").read_text())["kitti-2015"]["metrics"]["epe"]
    zero = flowjax.evaluate(lambda a, b: np.zeros((*a.shape[:2], 2)), "kitti-2015", real_data)
    assert error < zero.metrics["epe"] / 5
