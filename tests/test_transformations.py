"""Every model inside a caller's own JAX code."""

import functools

import jax
import numpy as np
import optax
import pytest

from flowjax.models import MODELS, create

from .helpers import mean_distance, moved_pair, random_variables

LEARNED = [name for name in MODELS if create(name).has_weights]
DEVICES = jax.device_count()
FRAMES = np.stack([moved_pair(32, 40, seed) for seed in range(2 * DEVICES)], 1) / np.float32(255)


@functools.cache
def prepared(name):
    """The model as a function, that function under `jit`, and its variables."""
    model = create(name, iterations=1 if name == "s2f" else 2)

    def flow(variables, frames1, frames2):
        return model.apply(variables, frames1, frames2).flow

    return flow, jax.jit(flow), random_variables(model)


@pytest.mark.parametrize("transformation", ["pmap of vmap", "shard_map under jit"])
@pytest.mark.parametrize("name", MODELS)
def test_mapped_models_equal_lone_pairs(name, transformation):
    flow, jitted, variables = prepared(name)
    if transformation == "pmap of vmap":
        mapped = jax.pmap(jax.vmap(flow, (None, 0, 0)), in_axes=(None, 0, 0))
        flows = np.concatenate(mapped(variables, *FRAMES.reshape(2, DEVICES, 2, 32, 40, 3)))
    else:
        mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), jax.P("batch")
        mapped = jax.shard_map(flow, mesh=mesh, in_specs=(jax.P(), rows, rows), out_specs=rows)
        flows = jax.jit(mapped)(variables, *FRAMES)
    expected = np.stack([jitted(variables, *pair) for pair in zip(*FRAMES, strict=True)])
    assert mean_distance(flows, expected) < 1e-3 * mean_distance(expected, 0)


@pytest.mark.parametrize("name", LEARNED)
def test_gradients_to_the_weights_and_both_frames_match_finite_differences(name):
    flow, jitted, variables = prepared(name)
    weights = np.random.default_rng(0).normal(1, 1, (32, 40, 2)).astype(np.float32)

    def loss(inputs, flow=flow):
        return (weights * flow(variables | {"params": inputs[0]}, *inputs[1:])).mean()

    inputs = [variables["params"], *FRAMES[:, 0]]
    for number, gradient in enumerate(jax.device_get(jax.jit(jax.grad(loss))(inputs))):
        length, step = float(jax.jit(optax.tree.norm)(gradient)), 1e-3 if number else 1e-4
        ends = []
        for scale in (step / length, -step / length):
            moved = jax.tree.map(lambda x, g, s=scale: x + s * g, inputs[number], gradient)
            ends.append(float(loss([*inputs[:number], moved, *inputs[number + 1 :]], jitted)))
        assert (ends[0] - ends[1]) / (2 * step) == pytest.approx(length, rel=0.05)
