import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import flowjax
from flowjax import layers
from flowjax.models import create
from flowjax.weights.tensors import variable_shapes

from . import numpy_reference as reference
from .helpers import mean_distance, moved_pair, random_estimator, random_variables

SKIP, FINE, FLOW_PATH = 62_208, 1_216, 86_464


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("raft", {}, 5_257_536),
        ("raft-small", {}, 990_162),
        ("region-raft", {}, 5_320_967),
        ("region-raft", {"form": "paper"}, 5_234_503),
        ("region-raft", {"strips": 4, "fine_dilations": (1, 2, 3)}, 5_320_967 - 4),
        ("region-raft", {"strips": 0, "fine_flow": False}, 5_257_536 + SKIP),
        ("region-raft", {"strips": 6, "correlation_filter": False}, 5_257_536 + FINE + 5),
        ("region-raft", {"form": "paper", "fine_flow": False}, 5_234_503 - FINE + FLOW_PATH),
        ("region-raft-small", {}, 990_162 + 196 * 96 + 19 * 32 + 7),
    ],
)
def test_parameter_counts(name, options, count):
    shapes = variable_shapes(create(name, **options))
    assert sum(np.prod(s) for key, s in shapes.items() if key.startswith("params/")) == count


@pytest.mark.parametrize("size", [(1, 1), (7, 30), (61, 43)])
@pytest.mark.parametrize("name", ["raft-small", "region-raft"])
def test_any_size_gives_finite_flow_of_that_size(name, size):
    estimate = random_estimator(name)
    flow = jax.jit(estimate.model.apply)(estimate.variables, *moved_pair(*size)).flow
    assert (flow.shape, flow.dtype) == ((*size, 2), np.float32)
    assert np.isfinite(flow).all()


def test_predictions_are_the_flows_of_shorter_runs():
    estimate, frames = random_estimator("raft", iterations=3), moved_pair(29, 45)
    output = estimate.run(*frames, all_predictions=True)
    assert output.predictions.shape == (3, 29, 45, 2)
    assert output.coarse_flow.shape == (4, 6, 2)
    np.testing.assert_array_equal(output.predictions[-1], output.flow)
    shorter = estimate.with_iterations(2).run(*frames)
    assert shorter.predictions is None
    assert mean_distance(shorter.flow, output.predictions[1]) < 1e-4
    assert mean_distance(shorter.flow, output.flow) > 0.01


def test_the_program_does_not_grow_with_the_iterations():
    def lines(iterations):
        estimate = random_estimator(iterations=iterations)
        lowered = jax.jit(estimate.model.apply).lower(estimate.variables, *moved_pair(16, 16))
        return lowered.as_text().count("\n")

    assert lines(2) == lines(32)


@pytest.mark.parametrize("name", ["raft", "region-raft-small"])
def test_bfloat16_stays_close_and_returns_float32(name):
    frames = moved_pair(64, 80)
    exact, rounded = (random_estimator(name, dtype=t)(*frames) for t in (jnp.float32, jnp.bfloat16))
    assert rounded.dtype == np.float32
    assert 0 < mean_distance(exact, rounded) < 0.05 * mean_distance(exact, 0)


@pytest.mark.parametrize("form", ["compatible", "paper"])
def test_from_initialisation_every_new_part_gets_a_gradient(form):
    model = create("region-raft-small", form=form, iterations=2)
    frames = moved_pair(88, 32)
    variables = flowjax.load(model, "random").variables

    def loss(params):
        return abs(model.apply(variables | {"params": params}, *frames, train=True).flow - 3).mean()

    gradients = jax.jit(jax.grad(loss))(variables["params"])
    assert gradients["strip_weights"]["logits"].shape == (7,)
    assert (gradients["strip_weights"]["logits"] != 0).all()
    motion = gradients["refinement"]["motion_encoder"]
    assert all(g.any() for g in jax.tree.leaves([motion["score_branch"], motion["flow_branch"]]))


def test_strip_factors_are_gated_sigmoids():
    logits = np.array([2.0, -1.0, 0.5], np.float32)

    def first_row(gate):
        variables = {"params": {"logits": logits}, "schedule": {"gate": gate}}
        return layers.StripWeights((0, 0, 0)).apply(variables)[0]

    np.testing.assert_allclose(first_row(1.0), [1, *1 / (1 + np.exp(-logits))], rtol=1e-6)
    np.testing.assert_array_equal(first_row(0.0), 1)


@pytest.mark.parametrize("form", ["compatible", "paper"])
def test_region_motion_encoder_equals_numpy(form):
    model = create("region-raft", form=form, fine_dilations=(1, 2, 3))
    params = random_variables(model)["params"]["refinement"]["motion_encoder"]
    rng = np.random.default_rng(0)
    scores, flow = (rng.normal(size=(1, 6, 7, n)).astype(np.float32) for n in (324, 2))

    def conv(layer, x, dilation=1):
        return reference.convolve(x, layer["kernel"], dilation=dilation) + layer.get("bias", 0)

    def relu(x):
        return np.maximum(x, 0)

    filtered = conv(params["scores2"], relu(conv(params["scores1"], scores)))
    filtered += conv(params["score_branch"], scores)
    fine = np.concatenate(
        [conv(params["flow_branch"][f"branch{d}"], flow, d) for d in (1, 2, 3)], -1
    )
    if form == "compatible":
        fine += conv(params["flow2"], relu(conv(params["flow1"], flow)))
    fused = relu(conv(params["fuse"], relu(np.concatenate([filtered, fine], -1))))
    result = model.make_motion_encoder().apply({"params": params}, scores, flow)
    np.testing.assert_allclose(result, np.concatenate([fused, flow], -1), atol=1e-4)


@pytest.mark.parametrize(("form", "used"), [("compatible", True), ("paper", False)])
def test_only_the_compatible_form_takes_its_first_state_from_the_context(form, used):
    estimate, frames = random_estimator("region-raft-small", form=form), moved_pair(16, 16)
    before = estimate(*frames)
    estimate.variables["params"]["context_encoder"]["head"]["bias"][:96] += 1
    assert (estimate(*frames) != before).any() == used


def test_gradients_to_the_frames_match_finite_differences_outside_training():
    estimate = random_estimator("region-raft-small", iterations=3)
    frames = np.stack(moved_pair(40, 48)).astype(np.float32) / 255
    weights = np.random.default_rng(0).normal(1, 1, (40, 48, 2))

    def loss(frames, train=False):
        return (
            weights * estimate.model.apply(estimate.variables, *frames, train=train).flow
        ).mean()

    gradient = jax.jit(jax.grad(loss))(frames)
    detached = jax.jit(jax.grad(lambda frames: loss(frames, train=True)))(frames)
    value = jax.jit(loss)

    def slope(direction, step=5e-4):
        direction = direction / np.linalg.norm(direction)
        change = value(frames + step * direction) - value(frames - step * direction)
        return direction, float(change) / (2 * step)

    for only in np.eye(2, dtype=np.float32)[..., None, None, None]:
        direction, expected = slope(only * gradient)
        assert np.vdot(gradient, direction) == pytest.approx(expected, rel=0.02)
    # Along what training leaves out, the detached gradient is clearly wrong.
    direction, expected = slope(gradient - detached)
    assert np.vdot(gradient, direction) == pytest.approx(expected, rel=0.05)
    assert np.vdot(detached, direction) != pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("frozen", [False, True])
def test_training_updates_batch_statistics_unless_frozen(frozen):
    estimate = random_estimator("raft", iterations=1, freeze_batch_norm=frozen)
    apply = jax.jit(lambda v, *f: estimate.model.apply(v, *f, train=True, mutable=["batch_stats"]))
    _, updated = apply(estimate.variables, *moved_pair(16, 16))
    same = jax.tree.map(np.array_equal, updated["batch_stats"], estimate.variables["batch_stats"])
    assert set(jax.tree.leaves(same)) == {frozen}


def test_an_estimator_runs_inside_a_callers_sharded_jit():
    estimate = random_estimator("region-raft-small")
    pairs = [moved_pair(64, 72, seed) for seed in range(4)]
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (AxisType.Auto,))
    function = jax.jit(estimate, in_shardings=NamedSharding(mesh, PartitionSpec("batch")))
    assert mean_distance(function(*np.stack(pairs, 1)), [estimate(*pair) for pair in pairs]) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strips": 5}, "strips must be one of"),
        ({"form": "papr"}, "form must be one of"),
        ({"fine_dilations": [1, 2]}, "three positive integers"),
        ({"iterations": 0}, "1 or more"),
        ({"strips": 8.0}, "strips must be one of"),
        ({"rematerialise": {}}, "cannot be"),
        ({"stripes": 4}, "Did you mean 'strips'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(flowjax.FlowjaxError, match=message):
        create("region-raft", **options)


def test_forward_mode_derivatives_match_finite_differences():
    estimate = random_estimator(iterations=1)
    first, second = np.stack(moved_pair(128, 136)).astype(np.float32) / 255
    step = 1e-3 * (second - first)
    _, change = jax.jit(lambda x: jax.jvp(lambda x: estimate(x, second), [x], [step]))(first)
    expected = (estimate(first + step, second) - estimate(first - step, second)) / 2
    assert mean_distance(change, expected) < 0.1 * mean_distance(expected, 0)
