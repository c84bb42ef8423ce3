"""DIP, SEA-RAFT and SPyNet beside ptlflow's and BasicSR's, from the files that those saved."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest

import flowjax
from flowjax import FlowjaxError
from flowjax.weights.tensors import flatten, unflatten

from .helpers import mean_distance

SIZE = np.s_[:133, :331]  # Every model has to pad or resize this.


@pytest.fixture(scope="module")
def frames():
    """A real pair, or the examples where there is no real data."""
    files = [Path(__file__).parents[1] / f"examples/frame{n}.png" for n in (1, 2)]
    if data := os.environ.get("FLOWJAX_TEST_DATA"):
        files = [f"{data}/Sintel/training/final/market_5/frame_000{n}.png" for n in (2, 3)]
    return np.stack([flowjax.read_image(file)[SIZE] for file in files])


@pytest.fixture(scope="module")
def folder(run_peer, tmp_path_factory, frames):
    folder = tmp_path_factory.mktemp("models")
    np.save(folder / "frames.npy", frames)
    run_peer("torch_models.py", folder)
    return folder


@pytest.fixture(scope="module")
def peer(folder):
    return np.load(folder / "results.npz")


# For each model, kernels that read a lookup's scores, and the lookups' levels and side.
LOOKUPS = {
    "dip": ("params/patchmatch/search/motion_encoder/scores1/kernel", (1, 5, 5)),
    "sea-raft-s": ("params/refinement/motion_encoder/scores1/kernel", (4, 9, 9)),
    "spynet": ("params/level5/conv0/kernel", None),
}


@pytest.mark.parametrize("name", list(LOOKUPS))
def test_flow_matches_and_mistakes_would_show(folder, peer, frames, name):
    estimate = flowjax.load(weights=folder / f"{name}.pth", iterations=2 if name == "dip" else None)
    assert flowjax.models.name_of(estimate.model) == name
    assert mean_distance(estimate(*frames), peer[name]) < 1e-3
    assert mean_distance(estimate(*frames[..., ::-1]), peer[name]) > 5e-3, "BGR must not pass"

    path, window = LOOKUPS[name]
    variables = flatten(jax.device_get(estimate.variables))
    kernel = variables[path]
    transposed = kernel.reshape(*window, -1).swapaxes(1, 2) if window else kernel.swapaxes(0, 1)
    variables[path] = transposed.reshape(kernel.shape)
    wrong = flowjax.Estimator(estimate.model, jax.device_put(unflatten(variables)))
    assert mean_distance(wrong(*frames), peer[name]) > 5e-3, "a transposed lookup must not pass"


def test_dips_three_levels_and_warm_starts_match(folder, peer, frames):
    estimate, pair = flowjax.load("dip", folder / "dip.pth", iterations=2), frames[:, :96, :320]
    # One batch holds a pair for each depth of the pyramid, and one without a previous flow.
    starts = np.stack([*(peer[f"start {reach}"] for reach in (20, 50, 90)), 0 * peer["start 20"]])
    flows = estimate(*np.stack([pair] * 4, axis=1), initial_flow=starts)
    names = "dip warm 20", "dip warm 50", "dip warm 90", "dip three levels"
    assert max(mean_distance(flow, peer[n]) for flow, n in zip(flows, names, strict=True)) < 1e-3
    alone = estimate(
        *np.stack([pair] * 4, axis=1), initial_flow=starts[[0] * 4]
    )  # Skips two levels.
    assert mean_distance(alone[3], peer["dip warm 20"]) < 1e-3
    three = flowjax.load("dip", folder / "dip.pth", iterations=2, levels=3)
    assert mean_distance(three(*pair), peer["dip three levels"]) < 1e-3


def test_sea_rafts_predictions_uncertainty_and_loss_match(folder, peer, frames):
    estimate = flowjax.load(weights=folder / "sea-raft-m.safetensors")
    output = estimate.run(*frames, all_predictions=True)
    assert mean_distance(output.flow, peer["sea-raft-m"]) < 1e-3
    assert mean_distance(output.predictions, peer["sea-raft-m predictions"]) < 1e-3
    first, second, log_scale, _ = np.moveaxis(peer["sea-raft-m mixture"], -1, 0)
    expected = log_scale.clip(0, 10) / (1 + np.exp(second - first))
    assert expected.mean() > 0.05
    np.testing.assert_allclose(output.uncertainty, expected, atol=1e-3)
    loss = flowjax.losses.mixture_loss(
        output.predictions, output.mixtures, peer["sea-raft-m truth"]
    )
    assert float(loss) == pytest.approx(peer["sea-raft-m loss"].item(), rel=1e-4)


def test_sea_raft_l_takes_ms_weights_and_tiles_and_new_strips_change_nothing(folder, peer, frames):
    estimate = flowjax.load("sea-raft-l", folder / "sea-raft-m.pth", strips=4, correlation="tiled")
    assert mean_distance(estimate(*frames), peer["sea-raft-m long"]) < 1e-3


@pytest.mark.parametrize(("file", "levels"), [("sniklaus.pytorch", None), ("mmagic.pth", 6)])
def test_spynets_other_layouts_hold_the_same_weights(folder, file, levels):
    estimate, basicsr = (flowjax.load(weights=folder / name) for name in (file, "spynet.pth"))
    np.testing.assert_equal(*jax.device_get((estimate.variables, basicsr.variables)))
    assert estimate.model.levels == levels


def test_an_imagenet_resnet_starts_both_encoders_and_is_not_a_model(folder):
    with pytest.raises(FlowjaxError, match="encoders alone"):
        flowjax.load("sea-raft-s", folder / "resnet18.pth")
    params = flowjax.load("sea-raft-s", folder / "resnet18.pth", allow_untrained=True).variables[
        "params"
    ]
    for name in ("feature_encoder", "context_encoder"):
        conv = params[name]["stage3_block1"]["layer2"]["conv"]
        np.testing.assert_array_equal(conv["kernel"], np.load(folder / "resnet18.npy"))
        assert not conv["bias"].any()
    stems = [params[f"{name}_encoder"]["stem"]["conv"]["kernel"] for name in ("context", "feature")]
    np.testing.assert_array_equal(stems[0], np.concatenate([stems[1]] * 2, axis=2))
