import json
import re

import numpy as np
import pytest

import flowjax

from .helpers import texture

FRAMES = "examples/frame1.png", "examples/frame2.png"


def before_and_after(result):
    assert result.returncode == 0, result.stderr
    return map(float, re.findall(r"([\d.]+) px", result.stdout))


def test_a_frozen_flow_loss_trains_a_warp(run_python):
    before, after = before_and_after(run_python("examples/frozen_loss.py", *FRAMES))
    assert after < 0.9 * before


def test_nnx_fine_tunes_a_model(run_python):
    if run_python("-c", "import flax.nnx").returncode:
        pytest.skip("this Flax cannot import NNX beside this JAX")
    before, after = before_and_after(run_python("examples/with_nnx.py", FRAMES[0]))
    assert after < 0.7 * before


@pytest.mark.parametrize(
    ("steps", "share"), [(3, 2), pytest.param(1000, 0.5, marks=pytest.mark.slow)]
)
def test_a_new_model_is_trained_and_loaded(run_python, tmp_path, steps, share):
    workdir = tmp_path / "my run [é]"
    result = run_python("examples/own_model.py", workdir, steps)
    assert result.stdout.startswith("TinyFlow("), result.stderr
    last = json.loads((workdir / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["step"] == steps
    assert last["synthetic/epe"] < share * last["synthetic/zero_flow_epe"]


def test_the_interpolated_frame_is_near_the_true_one(run_python, tmp_path):
    scene = texture(140, 200)
    first, middle, second = (scene[2 * n : 2 * n + 128, 5 * n : 5 * n + 176] for n in range(3))
    paths = [tmp_path / name for name in ("a.png", "b.png", "middle.png")]
    flowjax.write_image(paths[0], first)
    flowjax.write_image(paths[1], second)
    result = run_python("examples/interpolate.py", *paths)
    assert result.returncode == 0, result.stderr
    blend = np.mean([first, second], axis=0)
    made = flowjax.read_image(paths[2]).astype(float)
    assert abs(made - middle).mean() < abs(blend - middle).mean() / 4
