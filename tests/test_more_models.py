"""DIP, SEA-RAFT and SPyNet through the interfaces that all models share."""

import dataclasses
import functools
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowjax
from flowjax import FlowjaxError, losses, ops
from flowjax.cli import main
from flowjax.models import create
from flowjax.training import Batch, TrainState, load_recipe, train_step
from flowjax.training.checkpoints import Checkpoints
from flowjax.training.optimizer import learning_rate
from flowjax.training.trainer import _empty_state, training_model
from flowjax.weights.tensors import variable_shapes

from .helpers import mean_distance, moved_frames, normal, random_estimator, random_variables
from .tiny_training import logged

NAMES = ["dip", "sea-raft-s", "spynet"]
FRAMES = moved_frames(3, 21, 45)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("dip", {}, 5_371_968),
        ("dip", {"propagation": "off"}, 5_371_968 - 1_830_128),
        ("dip", {"search_radius": 0}, 5_371_968 - 2_440_848),
        ("dip", {"propagation": "forward", "search_radius": 1}, 5_371_968 - 5 * 96 - 16 * 64),
        ("dip", {"propagation": "per-neighbour", "neighbours": 8, "levels": 3}, 5_371_968 - 96),
        ("sea-raft-s", {}, 8_883_460),
        ("sea-raft-m", {}, 19_663_876),
        ("sea-raft-l", {"strips": 8}, 19_663_876 + 7),
        ("spynet", {}, 1_440_300),
    ],
)
def test_parameter_counts(name, options, count):
    shapes = variable_shapes(create(name, **options))
    assert sum(np.prod(s) for key, s in shapes.items() if key.startswith("params/")) == count


@pytest.mark.parametrize("name", NAMES)
def test_predict_video_and_eval_agree_with_the_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimate = random_estimator(name, iterations=1)
    flowjax.save_weights("w.safetensors", estimate.model, estimate.variables)
    mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), jax.P("batch")
    module = jax.shard_map(
        lambda a, b: estimate.model.apply(estimate.variables, a, b).flow,
        mesh=mesh,
        in_specs=rows,
        out_specs=rows,
    )
    expected = np.asarray(jax.jit(module)(np.stack(FRAMES[:2] * 2), np.stack(FRAMES[1:] * 2)))
    assert mean_distance(expected[0], expected[1]) > 1e-3

    for number, frame in enumerate(FRAMES):
        flowjax.write_image(f"clip/{number}.png", frame)
    assert main(["predict", "clip", "-o", "out", "--weights", "w.safetensors"]) == 0
    assert (
        mean_distance([flowjax.read_flow(f"out/{n}.flo")[0] for n in (0, 1)], expected[:2]) < 2e-4
    )

    for number in (0, 1):
        flowjax.write_image(f"training/image_2/000000_1{number}.png", FRAMES[number])
    flowjax.write_flow("training/flow_occ/000000_10.png", expected[0])
    command = "eval --dataset kitti-2015 --data-dir . --weights w.safetensors --json r.json"
    assert main(command.split()) == 0
    report = json.loads((tmp_path / "r.json").read_text())["kitti-2015"]
    assert report["metrics"]["epe"] < 1 / 64
    assert (report["protocol"]["iterations"], report["protocol"]["padding"]) == (1, "centred")


@pytest.mark.parametrize("name", NAMES)
def test_one_pixel_in_bfloat16_gives_finite_flow(name):
    estimate = random_estimator(name, iterations=1, dtype=jnp.bfloat16)
    output = estimate.run(FRAMES[0][:1, :1], FRAMES[2][:1, :1], all_predictions=True)
    assert (output.flow.shape, output.flow.dtype) == ((1, 1, 2), np.float32)
    assert np.isfinite(output.predictions).all()
    assert len(output.predictions) == {"dip": 4, "sea-raft-s": 2, "spynet": 1}[name]


@pytest.mark.parametrize("name", ["dip-stage1", "sea-raft-spring", "spynet-sintel"])
def test_the_full_training_step_lowers_for_every_platform(name):
    recipe = load_recipe(name, {"dtype": "bfloat16"})
    model, shape = training_model(recipe), (2, *recipe.crop)
    state = jax.eval_shape(functools.partial(TrainState.create, recipe), random_variables(model))
    batch = Batch(*(jax.ShapeDtypeStruct((*shape, n), "float32") for n in (3, 3, 2)))
    step = jax.jit(lambda *inputs: train_step(model, recipe, *inputs)[1]["loss"])
    leaves, structure = jax.tree.flatten((state, batch))
    flat = jax.jit(lambda *leaves: step(*structure.unflatten(leaves)))
    assert (
        jax.export.export(flat, platforms=["cpu", "cuda", "tpu"])(*leaves).out_avals[0].shape == ()
    )


def test_dips_noise_is_pytorchs_unless_a_key_is_given():
    def noise(**rngs):
        like = jnp.zeros((2, 3, 4, 8))
        return create("dip").apply({}, like, method="_noise", rngs=rngs)

    expected = 2 * np.array([0.5614836, 0.1773964, 0.8147134, 0.3295421]) - 1
    np.testing.assert_allclose(noise()[:, 0, :, 0], [expected] * 2, atol=1e-6)
    keyed = noise(noise=jax.random.key(1))
    np.testing.assert_array_equal(keyed, noise(noise=jax.random.key(1)))
    assert (keyed[0] != keyed[1]).all()
    assert (keyed != noise(noise=jax.random.key(2))).all()


def test_dips_memory_grows_linearly():
    estimate = random_estimator("dip")
    frames = (jax.ShapeDtypeStruct((s, s, 3), np.uint8) for s in (512, 1024))
    apply = jax.jit(estimate.model.apply)
    small, large = (
        apply.lower(estimate.variables, f, f).compile().memory_analysis() for f in frames
    )
    assert large.temp_size_in_bytes < 4.4 * small.temp_size_in_bytes


def test_half_size_halves_the_frames_and_doubles_the_flow():
    half = random_estimator("sea-raft-s", iterations=1, half_size=True)
    frames = moved_frames(2, 42, 90)
    plain = dataclasses.replace(half, model=half.model.clone(half_size=False))
    small = plain.run(*(ops.halve(frame / 255) for frame in frames))
    output = half.run(*frames)
    assert mean_distance(output.flow, ops.resize_flow(small.flow, (42, 90))) < 1e-3
    assert output.uncertainty.shape == (42, 90)


@pytest.mark.parametrize(
    ("size", "depth"),
    [((9, 32), 1), ((33, 20), 2), ((384, 512), 5), ((100, 513), 6), ((4000, 9), 6)],
)
def test_spynets_depth_follows_the_longer_side(size, depth):
    assert create("spynet").depth(*size) == depth


@pytest.mark.parametrize("name", ["sea-raft-s", "spynet"])
def test_a_model_without_a_warm_start_says_so(name):
    estimate = random_estimator(name)
    with pytest.raises(FlowjaxError, match="no warm start or cascade"):
        next(estimate.video(FRAMES, warm_start=True))
    with pytest.raises(FlowjaxError, match="no warm start or cascade"):
        dataclasses.replace(estimate, cascade=True)


@given(st.integers(0, 99), st.sampled_from([0, 0.6]))
def test_the_new_losses_equal_numpy_and_ignore_broken_truth(seed, density):
    flow, mixtures, truth = normal(seed, (2, 4, 5, 2), (2, 4, 5, 4), (4, 5, 2))
    mixtures, valid = 5 * mixtures, np.random.default_rng(seed).random((4, 5)) < density
    truth[0, 0] = flow[1, 0, 0]  # No error at all.
    errors, count = abs(flow - truth)[:, valid].astype(float), max(valid.sum(), 1)
    first, second, log_scale, _ = np.moveaxis(mixtures[:, valid, None].astype(float), -1, 0)
    share, scale = 1 / (1 + np.exp(second - first)), np.exp(log_scale.clip(0, 10))
    likelihood = share * np.exp(-errors / scale) / (2 * scale) + (1 - share) * np.exp(-errors) / 2
    expected = {
        lambda f: losses.mixture_loss(f, mixtures, truth, gamma=0.5): np.dot(
            [0.5, 1], -np.log(likelihood).sum((1, 2)) / (2 * count)
        ),
        lambda f: losses.endpoint_loss(f[1], truth): np.linalg.norm(errors[1], axis=-1).sum()
        / count,
    }
    truth[~valid] = np.nan
    for loss, value in expected.items():
        result, gradient = jax.value_and_grad(loss)(flow)
        assert float(result) == pytest.approx(value, rel=1e-4, abs=1e-6)
        assert np.isfinite(gradient).all()


def test_spynet_trains_level_by_level_as_one_resumable_run(tmp_path):
    def batch(step):
        frames = np.stack(moved_frames(2, 32, 64, step))[:, None].repeat(4, axis=1)
        return *frames, np.ones((4, 32, 64, 2), np.float32)

    fields = {"steps": 6, "crop": (32, 64), "batch_size": 4, "validation": [], "weight_decay": 0.1}
    train = functools.partial(flowjax.train, "spynet-chairs", data=batch, log_every=1, **fields)
    final = train(tmp_path / "whole", save_every=3).estimator.variables["params"]
    assert list(logged(tmp_path / "whole", "learning_rate").values()) == pytest.approx([1e-4] * 6)
    assert learning_rate(load_recipe("spynet-chairs"), 240_000, 300_000) == np.float32(1e-5)

    # The checkpoint of step 3 is where level 0 ends.
    shutil.copytree(tmp_path / "whole", tmp_path / "cut", ignore=shutil.ignore_patterns("6"))
    shutil.copytree(tmp_path / "cut", tmp_path / "half")
    resumed = train(tmp_path / "cut").estimator.variables["params"]
    np.testing.assert_equal(*jax.device_get([resumed, final]))

    def kernel(level):
        return np.asarray(final[f"level{level}"]["conv4"]["kernel"])

    template = _empty_state(load_recipe("spynet-chairs"), create("spynet"))
    half = Checkpoints(tmp_path / "half/checkpoints").restore(template).variables["params"]
    np.testing.assert_equal(half["level0"], half["level1"])
    np.testing.assert_equal(half["level0"], jax.device_get(final["level0"]))
    assert 0 < abs(kernel(1) - kernel(0)).max() < 4e-4  # Three steps from level 0's weights.
    np.testing.assert_array_equal(kernel(5), kernel(1))


def test_only_a_pyramid_trains_level_by_level(tmp_path):
    with pytest.raises(FlowjaxError, match="cannot be trained level by level"):
        flowjax.train("quickstart", tmp_path / "run", level_by_level=True)
    assert not (tmp_path / "run").exists()
