"""Damaged files either load or raise our own error."""

import contextlib

import numpy as np
import pytest

from flowjax import FlowjaxError, read_flow
from flowjax.io import FLOW_FORMATS, encode_flow
from flowjax.weights.torch_file import read_torch_tensors

ROUNDS = [200, pytest.param(10_000, marks=pytest.mark.slow)]


def mutations(content, rounds, span):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        damaged = bytearray(content)
        for position in rng.integers(0, min(span, len(content)), rng.integers(1, 4)):
            damaged[position : position + rng.choice([0, 1, 1, 1, 4])] = rng.bytes(1)
        yield bytes(damaged)


def refusals(read, contents):
    count = 0
    for content in contents:
        count += 1
        with contextlib.suppress(FlowjaxError):
            read(content)
            count -= 1
    return count


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("suffix", FLOW_FORMATS)
def test_flow_files(tmp_path, suffix, rounds):
    def read(content):
        (tmp_path / f"a{suffix}").write_bytes(content)
        flow, valid = read_flow(tmp_path / f"a{suffix}")
        assert np.isfinite(flow).all()
        assert flow.shape == (*valid.shape, 2)

    content = encode_flow(np.ones((3, 4, 2)), None, suffix)
    assert refusals(read, mutations(content, rounds, 2000)) > 0


@pytest.mark.parametrize("rounds", ROUNDS)
def test_pytorch_checkpoints(real_data, rounds):
    content = (real_data / "weights/raft-small.pth").read_bytes()
    assert refusals(read_torch_tensors, mutations(content, rounds, 25_000)) > 0
