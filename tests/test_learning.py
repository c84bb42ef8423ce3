"""Long checks that training learns."""

import json
import shutil

import cv2
import jax
import numpy as np
import pytest

import flowjax
from flowjax.cli import main
from flowjax.data import find_pairs, get_dataset, read_pair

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


@pytest.mark.parametrize(
    ("recipe", "fields"),
    [
        ("spynet-chairs", "--steps 900 --learning-rate 5e-4"),
        # With one pair in a batch, batch norm would learn statistics that fit none of them.
        (
            "sea-raft-tartan",
            "--steps 90 --batch-size 3 --model sea-raft-s --iterations 2 --init-weights=",
        ),
        ("dip-stage1", "--steps 400 --iterations 1"),
    ],
)
def test_a_recipe_cut_short_fits_real_pairs_and_resumes_exactly(
    run_python, real_data, tmp_path, recipe, fields
):
    """Three Sintel pairs with fast motion, shrunk to 64x128 and without augmentation."""
    pairs = find_pairs(get_dataset("sintel-final"), real_data, "train")
    for number, pair in enumerate(pair for pair in pairs if "alley" not in pair.name):
        arrays = *read_pair(pair), flowjax.read_flow(pair.flow)[0] * (128 / 1024, 64 / 436)
        first, second, flow = (
            cv2.resize(x, (128, 64), interpolation=cv2.INTER_AREA) for x in arrays
        )
        flowjax.write_image(tmp_path / f"data/{number}_img1.png", first)
        flowjax.write_image(tmp_path / f"data/{number}_img2.png", second)
        flowjax.write_flow(tmp_path / f"data/{number}_flow.flo", flow)
    source = '{dataset="pairs", scale=[0, 0], stretch=false, flip=false, erase=0, pad=true}'
    steps, run, again = int(fields.split()[1]), tmp_path / "run", tmp_path / "again"
    command = [
        *(
            recipe,
            "--batch-size",
            1,
            *fields.split(),
            "--data",
            source,
            "--data-dir",
            tmp_path / "data",
        ),
        *("--crop", 64, 128, "--colour-jitter", "false"),
        *("--validation", "[]", "--save-every", steps - 10, "--log-every", 50, "--workdir"),
    ]
    train(run_python, *command, run)
    error, zero = (
        flowjax.evaluate(estimate, "pairs", tmp_path / "data")["pairs"].metrics["epe"]
        for estimate in (flowjax.load(weights=run), lambda a, b: np.zeros((64, 128, 2)))
    )
    print(f"{recipe}: {error:.2f} px against {zero:.2f}")
    assert error < zero / 2

    shutil.copytree(run, again, ignore=shutil.ignore_patterns(str(steps), "*.safetensors"))
    train(run_python, *command, again)
    weights = (flowjax.load(weights=folder).variables for folder in (run, again))
    np.testing.assert_equal(*jax.device_get(list(weights)))
