"""Our results beside those of PyTorch's implementations."""

import numpy as np
import pytest

import flowjax
from flowjax.data import colour
from flowjax.training import Recipe
from flowjax.training.optimizer import learning_rate, make_optimizer
from flowjax.weights.torch_file import read_torch_tensors

from .helpers import mean_distance, moved_pair

# The peers' sizes: large enough for Winograd's form, with odd sides at 1/8.
SIZES = {"torchvision": (216, 312), "ptlflow": (131, 141)}


@pytest.fixture(scope="module", params=list(SIZES))
def peer_run(request, run_peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    np.save(folder / "frames.npy", np.stack(moved_pair(*SIZES[request.param])))
    run_peer("torch_raft.py", request.param, folder)
    return folder


@pytest.mark.parametrize("name", ["raft", "raft-small"])
def test_flow_matches_on_the_same_random_weights(peer_run, name):
    frames, expected = np.load(peer_run / "frames.npy"), np.load(peer_run / f"{name}.npy")
    files = sorted(peer_run.glob(f"{name}.pth")) + sorted(peer_run.glob(f"{name}-legacy.pth"))
    for file in files:
        estimate = flowjax.load(weights=file)
        assert mean_distance(estimate(*frames), expected) < 1e-3
    assert mean_distance(estimate(*frames[..., ::-1]), expected) > 1e-2, "BGR must not pass"
    assert mean_distance(flowjax.load(f"region-{name}", files[0])(*frames), expected) < 1e-3


@pytest.fixture(scope="module")
def torch_files(run_peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    run_peer("torch_files.py", folder)
    return folder


@pytest.mark.parametrize("file", ["zip.pth", "legacy.pth", "nested.pth"])
def test_views_and_types_are_read_as_pytorch_wrote_them(torch_files, file):
    tensors = read_torch_tensors((torch_files / file).read_bytes())
    expected = dict(np.load(torch_files / "tensors.npz"))
    np.testing.assert_equal({k: v.astype(np.float32) for k, v in tensors.items()}, expected)


def test_a_pickled_module_is_refused(torch_files):
    with pytest.raises(flowjax.FlowjaxError, match="no state dict"):
        flowjax.load(weights=torch_files / "module.pth")


def test_colours_match_torchvision(torch_files):
    saved = np.load(torch_files / "colour.npz")
    np.testing.assert_allclose(
        flowjax.flow_to_color(saved["flow"]).astype(int), saved["picture"], atol=2
    )


@pytest.fixture(scope="module")
def torch_training(run_peer, tmp_path_factory):
    file = tmp_path_factory.mktemp("training") / "results.npz"
    run_peer("torch_training.py", file)
    return np.load(file)


def test_the_optimiser_and_its_schedule_match_pytorch(torch_training):
    recipe = Recipe(steps=40, learning_rate=0.1, weight_decay=0.05)
    optimizer, params = make_optimizer(recipe), {"w": torch_training["start"]}
    state = optimizer.init(params)
    for step, gradient in enumerate(torch_training["gradients"]):
        updates, state = optimizer.update({"w": gradient}, state, params)
        params = {"w": params["w"] - learning_rate(recipe, step) * updates["w"]}
    np.testing.assert_allclose(params["w"], torch_training["end"], atol=1e-4)


@pytest.mark.parametrize(("kind", "amount"), list(enumerate([0.3, -0.3, 0.4, -0.15])))
def test_colour_changes_match_torchvision(torch_training, kind, amount):
    frames = np.stack([torch_training["image"]] * 2)
    result = colour.adjust(frames, np.full(2, kind), np.full(2, amount), False)
    np.testing.assert_allclose(result[0], torch_training["adjusted"][kind], atol=1e-4)
