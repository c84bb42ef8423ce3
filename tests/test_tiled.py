"""The tiled lookup against the dense one, which test_ops.py holds against NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowjax import FlowjaxError, ops
from flowjax.ops import correlation, tiled
from flowjax.ops.tiling import Tiling

from .helpers import mean_distance, moved_pair, normal, random_estimator

KINDS = ["smooth", "discontinuous", "random", "far out of frame"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Small maps then have several tiled levels, a dense one, and many chunks."""
    monkeypatch.setattr(correlation, "SMALL_LEVEL_CELLS", 60)
    monkeypatch.setitem(tiled._CHUNK, "cpu", 1000)


def make_targets(kind, height, width, seed):
    rng, grid = np.random.default_rng(seed), np.asarray(ops.pixel_grid(height, width))
    smooth = grid + grid @ rng.normal(0, 0.1, (2, 2)) + rng.normal(0, 4, 2)
    side = (grid - (width / 2, height / 2)) @ rng.normal(size=(2, 1)) > 0
    far = rng.choice([0, -1e3, 1e3, 1e12, width, -width], grid.shape)
    return {
        "smooth": smooth,
        "discontinuous": smooth + side * rng.normal(0, 15, 2),
        "random": rng.uniform(-6, (width + 6, height + 6), grid.shape),
        "far out of frame": smooth + far * rng.integers(2, size=grid.shape),
    }[kind].astype(np.float32)


def scores(form, features1, features2, targets, factors, radius=4):
    weights = None if factors is None else ops.strip_weights(factors)
    pyramid = ops.correlate(features1, features2, weights, form=form)
    return ops.lookup(pyramid, targets, radius=radius)


@functools.partial(jax.jit, static_argnums=0)
def scores_and_gradients(form, weights, *inputs):
    values, pull_back = jax.vjp(functools.partial(scores, form), *inputs)
    return values, pull_back(weights)


def assert_close(results, expected, tolerance=1e-4):
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert abs(result - wanted).max() <= tolerance * abs(wanted).max()


@pytest.mark.parametrize(("size", "strips"), [((37, 43), 0), ((43, 30), 4), ((5, 70), 8)])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**16))
def test_values_and_gradients_equal_the_dense_ones(kind, size, strips, seed):
    features1, features2, weights = normal(seed, (*size, 6), (*size, 6), (*size, 324))
    factors = np.linspace(0.9, 0.2, strips - 1, dtype=np.float32) if strips else None
    inputs = weights, features1, features2, make_targets(kind, *size, seed), factors
    assert_close(scores_and_gradients("tiled", *inputs), scores_and_gradients("dense", *inputs))


@pytest.mark.parametrize("size", [(1, 1), (2, 11), (10, 3)])
def test_tiny_maps(size):
    inputs = *normal(0, (*size, 4), (*size, 4)), make_targets("random", *size, 0), None
    assert_close(*(jax.jit(scores, static_argnums=0)(f, *inputs) for f in ("tiled", "dense")))


def test_kept_products_serve_a_flow_that_drifts_and_jumps():
    features, weights = normal(0, *[(2, 37, 43, 6)] * 2), ops.strip_weights(jnp.array([0.5, 0.2]))
    dense, tiles = (
        ops.BatchLookup.of(*features, weights, radius=3, form=f) for f in ("dense", "tiled")
    )
    kept = tiles.nothing_kept()
    for step, kind in enumerate(["smooth"] * 4 + KINDS + KINDS[::-1]):
        targets = np.stack([make_targets(kind, 37, 43, seed) for seed in (1, 2)]) + 0.9 * step
        result, kept = tiles.reusing(kept, targets)
        assert_close(result, dense(targets))
    spoilt = [level._replace(scores=0 * level.scores) for level in kept]
    assert not np.allclose(tiles.reusing(spoilt, targets)[0], result), "nothing was reused"


@pytest.mark.parametrize(("kind", "low", "high"), [("smooth", 0, 0.03), ("random", 0.7, 1)])
def test_tiles_serve_smooth_flow_and_leave_random_flow(kind, low, high):
    corners = np.floor(make_targets(kind, 90, 80, 0)).reshape(-1, 2).astype(np.int32) - 4
    tiling = Tiling((90, 80), (1, 90, 80), 0, 10)
    _, singles = jax.jit(tiling.group)(corners, np.ones(7200, bool))
    assert low <= singles.count / 7200 <= high


@pytest.mark.parametrize("transform", ["vmap", "shard_map", "sharded jit"])
def test_batches_and_shards_in_values_and_gradients(transform):
    features1, features2 = normal(0, *[(4, 20, 27, 6)] * 2)
    targets = np.stack([make_targets(kind, 20, 27, 0) for kind in KINDS])
    mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), jax.P("batch")

    def gradients(form, factors, *batches):
        def loss(factors, features1, features2, targets):
            weights = ops.strip_weights(factors)
            lookup = ops.BatchLookup.of(features1, features2, weights, radius=2, form=form)
            return jnp.sin(lookup(targets)).sum()

        return jax.grad(loss, (0, 1, 2, 3))(factors, *batches)

    function, specs = functools.partial(gradients, "tiled"), (jax.P(), rows, rows, rows)
    inputs = np.float32([0.6, 0.3]), features1, features2, targets
    expected = jax.jit(functools.partial(gradients, "dense"))(*inputs)
    if transform == "shard_map":
        function = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=specs)
    if transform == "sharded jit":
        inputs = jax.device_put(inputs, tuple(jax.NamedSharding(mesh, spec) for spec in specs))
    compiled = jax.jit(function).lower(*inputs).compile()
    assert_close(compiled(*inputs), expected)
    assert "all-gather" not in compiled.as_text()


def test_bfloat16_is_as_close_as_it_rounds():
    features = [jnp.asarray(x, jnp.bfloat16) for x in normal(0, *[(20, 27, 16)] * 2)]
    inputs = (
        jnp.ones((20, 27, 324), jnp.bfloat16),
        *features,
        make_targets("discontinuous", 20, 27, 0),
    )
    results = (scores_and_gradients(f, *inputs, np.float32([0.5])) for f in ("tiled", "dense"))
    assert_close(*results, tolerance=0.05)


@pytest.mark.parametrize("train", [False, True])
def test_a_model_gives_the_same_flow_and_gradients(train, monkeypatch):
    monkeypatch.setattr(correlation, "SMALL_LEVEL_CELLS", 100)  # One tiled level compiles sooner.
    frames = moved_pair(150, 170)

    def results(form):
        estimate = random_estimator("region-raft-small", iterations=3, correlation=form)

        def loss(params):
            flow = estimate.model.apply(
                estimate.variables | {"params": params}, *frames, train=train
            ).flow
            return abs(flow - 3).mean(), flow

        gradients, flow = jax.jit(jax.grad(loss, has_aux=True))(estimate.variables["params"])
        return flow, [gradients["feature_encoder"]["head"], gradients["strip_weights"]]

    (flow, gradients), (dense_flow, dense_gradients) = results("tiled"), results("dense")
    assert mean_distance(flow, dense_flow) < 1e-4
    assert_close(gradients, dense_gradients, tolerance=5e-3)


def test_by_default_memory_grows_linearly_and_it_lowers_for_every_platform():
    def lookup(features, targets):
        return jax.grad(lambda x: scores("auto", x, x, targets, jnp.ones(7)).sum())(features)

    shapes = [[jax.ShapeDtypeStruct((s, s, n), "float32") for n in (16, 2)] for s in (144, 288)]
    small, large = (jax.jit(lookup).lower(*s).compile().memory_analysis() for s in shapes)
    assert large.temp_size_in_bytes < 5 * small.temp_size_in_bytes
    export = jax.export.export(jax.jit(lookup), platforms=["cpu", "cuda", "tpu"])
    assert export(*shapes[0]).out_avals[0].shape == (144, 144, 16)


def test_an_unknown_form_is_refused():
    with pytest.raises(FlowjaxError, match="Did you mean 'tiled'"):
        random_estimator(correlation="tiles")
