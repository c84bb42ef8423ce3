import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from flowjax import ops
from flowjax.ops import winograd
from flowjax.ops.windows import cut_by_gather, cut_by_products
from flowjax.ops.winograd import TILES, winograd_convolve, winograd_with_gradient

from . import numpy_reference as reference
from .helpers import normal

seeds = st.integers(0, 2**16)


def assert_as_close_as_winograd_rounds(result, x, kernel):
    error, wide = result - reference.convolve(x, kernel), kernel.shape[:2] == (7, 7)
    spread = np.sqrt(kernel[..., 0].size)
    assert abs(error).max() < (0.03 if wide else 3e-4)
    assert np.sqrt(np.square(error).mean()) < (2e-4 if wide else 1e-5) * spread


@given(st.sampled_from(list(TILES)), st.integers(1, 19), st.integers(1, 19), seeds)
def test_winograd_equals_plain_convolution(size, height, width, seed):
    x, kernel = normal(seed, (2, height, width, 5), (*size, 5, 3))
    with jax.default_matmul_precision("highest"):
        result = jax.jit(winograd_convolve)(x, kernel)
    assert_as_close_as_winograd_rounds(result, x, kernel)


@pytest.mark.parametrize(
    ("size", "stride", "dilation"),
    [
        ((7, 7), 2, 1),
        ((3, 3), 2, 1),
        ((1, 1), 2, 1),
        ((3, 3), 1, 3),
        ((3, 3), 1, 1),
        ((5, 1), 1, 1),
    ],
)
def test_convolve_pads_like_pytorch(size, stride, dilation):
    x, kernel = normal(0, (1, 34, 37, 32), (*size, 32, 32))
    expected = reference.convolve(x, kernel, stride, dilation)
    error = ops.convolve(x, kernel, stride=stride, dilation=dilation) - expected
    assert error.std() < 1e-5 * expected.std()


@given(st.sampled_from([(7, 7), (3, 5), (1, 1)]), st.integers(1, 12), st.integers(1, 12))
def test_a_stem_of_any_size_equals_numpy(size, height, width):
    x, kernel = normal(0, (2, height, width, 3), (*size, 3, 4))
    expected = reference.convolve(x, kernel, 2)
    np.testing.assert_allclose(ops.convolve(x, kernel, stride=2), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "stride", "dilation"),
    [
        ((3, 3, 32, 40), 1, 1),
        ((1, 5, 40, 32), 1, 1),
        ((5, 1, 32, 32), 1, 1),
        ((7, 7, 3, 8), 2, 1),
        ((1, 1, 8, 4), 2, 1),
        ((3, 5, 8, 2), 1, 1),
        ((7, 5, 16, 2), 1, 1),
        ((3, 3, 2, 6), 1, 3),
        ((3, 3, 6, 2), 1, 2),
    ],
)
@pytest.mark.parametrize("reverse_only", [False, True])
def test_gradients_of_each_form_of_convolution(shape, stride, dilation, reverse_only):
    steps = {"stride": stride, "dilation": dilation}
    x, kernel, dx, dkernel = normal(1, *[(2, 14, 17, shape[2]), shape] * 2)
    changes = reference.convolve(dx, kernel, **steps), reference.convolve(x, dkernel, **steps)
    weights = (changes[0] + changes[1]).astype(np.float32)
    loss = lambda *inputs: (weights * ops.convolve(*inputs, **steps)).sum()  # noqa: E731
    with ops.reverse_mode_only(reverse_only):
        gradients = jax.jit(jax.grad(loss, (0, 1)))(x, kernel)
    for gradient, step, change in zip(gradients, (dx, dkernel), changes, strict=True):
        assert np.vdot(gradient, step) == pytest.approx(np.vdot(weights, change), rel=1e-4)


@jax.jit
def correlation_lookup(features1, features2, targets, factors):
    weights = None if factors is None else ops.strip_weights(factors)
    return ops.lookup(ops.correlate(features1, features2, weights), targets, radius=2)


def lookup_inputs(height, width, reach, seed):
    features1, features2, flow = normal(seed, *[(height, width, n) for n in (6, 6, 2)])
    return features1, features2, np.asarray(ops.pixel_grid(height, width)) + reach * flow


@settings(max_examples=10)
@given(st.integers(1, 17), st.integers(1, 17), st.sampled_from([0, 2, 30, 1e12]), seeds)
def test_lookup_equals_numpy(height, width, reach, seed):
    inputs = lookup_inputs(height, width, reach, seed)
    expected = reference.correlation_lookup(*inputs, radius=2)
    np.testing.assert_allclose(correlation_lookup(*inputs, None), expected, atol=1e-5)


@pytest.mark.parametrize(("strips", "height"), [(4, 11), (6, 17), (8, 19), (8, 5), (8, 16)])
def test_strip_weighting_equals_numpy(strips, height):
    inputs = lookup_inputs(height, 9, 4, strips)
    factors = np.random.default_rng(0).uniform(0.05, 0.6, strips - 1).astype(np.float32)
    expected = reference.correlation_lookup(*inputs, radius=2, factors=factors)
    np.testing.assert_allclose(correlation_lookup(*inputs, factors), expected, atol=1e-5)
    assert abs(expected - reference.correlation_lookup(*inputs, radius=2)).max() > 0.5


def test_strip_heights():
    assert np.bincount(ops.strip_of_rows(55, 8)).tolist() == [7, 7, 7, 7, 7, 7, 7, 6]
    assert np.bincount(ops.strip_of_rows(46, 8)).tolist() == [6, 6, 6, 5, 6, 6, 6, 5]


@settings(max_examples=5)
@given(seeds)
def test_both_forms_of_cutting_agree_in_values_and_gradients(seed):
    maps, corners, weights = normal(seed, (20, 7, 9), (20, 2), (20, 6, 6))
    corners = (5 * corners).astype(np.int32)

    def results(form):
        patches, pull_back = jax.vjp(lambda maps: form(maps, corners, 6), maps)
        return patches, *pull_back(weights)

    np.testing.assert_equal(*(jax.device_get(results(f)) for f in (cut_by_gather, cut_by_products)))


@pytest.mark.parametrize("size", list(TILES))
def test_winograd_in_bands_equals_plain_convolution(size, monkeypatch):
    monkeypatch.setattr(winograd, "_WHOLE_VALUES", 0)
    monkeypatch.setattr(winograd, "_BAND_VALUES", 2000)
    x, kernel = normal(0, (2, 37, 11, 5), (*size, 5, 3))
    with jax.default_matmul_precision("highest"):
        assert "scan" in str(jax.make_jaxpr(winograd_convolve)(x, kernel))
        result = jax.jit(winograd_convolve)(x, kernel)
    assert_as_close_as_winograd_rounds(result, x, kernel)


@pytest.mark.parametrize("size", list(TILES))
def test_winograd_kernel_gradient_adds_up_over_bands(size, monkeypatch):
    monkeypatch.setattr(winograd, "_WHOLE_VALUES", 0)
    monkeypatch.setattr(winograd, "_BAND_VALUES", 2000)
    x, kernel, cotangent = normal(0, (2, 37, 11, 5), (*size, 5, 3), (2, 37, 11, 3))
    padded = np.pad(x, [(0, 0), *((side // 2,) * 2 for side in size), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, size, axis=(1, 2))
    expected = np.einsum("byxcij,byxd->ijcd", windows, cotangent)
    with jax.default_matmul_precision("highest"):
        result, gradient = jax.jit(winograd_with_gradient)(x, kernel, cotangent)
    assert_as_close_as_winograd_rounds(result, x, kernel)
    assert (gradient - expected).std() < (2e-4 if size == (7, 7) else 1e-5) * expected.std()


@settings(max_examples=5)
@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from([2, 8]), seeds)
def test_convex_upsampling_equals_numpy(height, width, factor, seed):
    flow, logits = normal(seed, (height, width, 2), (height, width, 9 * factor**2))
    logits = 100 + 3 * logits  # Their exponentials overflow float32.
    expected = reference.upsample_convex(flow, logits, factor)
    np.testing.assert_allclose(jax.jit(ops.upsample_convex)(flow, logits), expected, atol=1e-4)


def test_bilinear_upsampling_aligns_corners_like_scipy():
    (flow,) = normal(0, (3, 5, 2))
    expected = 8 * ndimage.zoom(flow, (8, 8, 1), order=1, grid_mode=False, mode="nearest")
    np.testing.assert_allclose(ops.upsample_bilinear(flow, 8), expected, atol=1e-4)


def test_instance_norm_survives_a_large_mean():
    x = 100 + 0.01 * normal(0, (2, 9, 11, 3))[0].astype(float)
    expected = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    np.testing.assert_allclose(ops.instance_norm(jnp.asarray(x)), expected, atol=0.01)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from(["centred", "bottom"]))
def test_padding_is_minimal_and_cropping_undoes_it(height, width, mode):
    (image,) = normal(0, (height, width, 3))
    padding = ops.Padding.to_multiple(height, width, 8, mode)
    padded = padding.pad(image)
    assert padded.shape[:2] == (-(-height // 8) * 8, -(-width // 8) * 8)
    assert padding.top == (0 if mode == "bottom" else (-height % 8) // 2)
    np.testing.assert_array_equal(padded[-1, 0], image[-1, 0])
    np.testing.assert_array_equal(padding.crop(padded), image)


@ops.reverse_mode_only()
def test_convolution_gradients_inside_shard_map():
    x, kernel = normal(0, (4, 16, 16, 32), (3, 3, 32, 32))
    mesh = jax.sharding.Mesh(jax.devices(), ("batch",))
    gradient = jax.grad(lambda kernel, x: jnp.square(ops.convolve(x, kernel)).sum())
    sharded = jax.shard_map(
        gradient, mesh=mesh, in_specs=(jax.P(), jax.P("batch")), out_specs=jax.P()
    )
    np.testing.assert_allclose(
        jax.jit(sharded)(kernel, x), gradient(kernel, x), rtol=1e-3, atol=0.1
    )
