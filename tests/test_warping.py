import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowjax import FlowjaxError, ops

from . import numpy_reference as reference
from .helpers import normal, texture, warp_back

seeds, reaches = st.integers(0, 2**16), st.sampled_from([0, 0.5, 4, 1e12])
SIZE = 7, 11


@given(seeds, reaches)
def test_warp_equals_numpy_and_scipy(seed, reach):
    image, flow = normal(seed, (*SIZE, 3), (*SIZE, 2))
    flow *= reach
    expected = np.zeros_like(image)
    for y, x in np.ndindex(SIZE):
        expected[y, x] = reference.bilinear(image, x + flow[y, x, 0], y + flow[y, x, 1])
    np.testing.assert_allclose(ops.warp(image, flow), expected, atol=1e-5)
    np.testing.assert_allclose(ops.warp(image, flow, "edge"), warp_back(image, flow)[0], atol=1e-5)


@given(seeds, reaches)
def test_summed_splatting_is_the_transpose_of_warping(seed, reach):
    a, b, flow = normal(seed, (2, *SIZE, 3), (2, *SIZE, 3), (2, *SIZE, 2))
    splatted = ops.splat(a, reach * flow, normalise=False)
    np.testing.assert_allclose(
        np.vdot(splatted, b), np.vdot(a, ops.warp(b, reach * flow)), atol=1e-3
    )


def test_splatting_moves_pixels_averages_by_weight_and_leaves_holes_at_zero():
    image, flow = np.uint8([[[10], [40], [200], [7]]]), np.zeros((1, 4, 2), np.float32)
    flow[0, :, 0] = 1, 0, 0, np.nan
    assert ops.splat(image, flow).ravel().tolist() == [0, 25, 200, 0]
    assert ops.splat(image, flow, np.float32([[2, 1, 1, 1]])).ravel().tolist() == [0, 20, 200, 0]
    gradient = jax.grad(lambda flow: ops.splat(image, flow).sum())(np.nan_to_num(flow))
    assert np.isfinite(gradient).all()


def test_a_batch_of_flows_can_share_one_integer_image():
    frame, flows = texture(*SIZE), np.zeros((2, *SIZE, 2), np.float32)
    flows[1] = 2, 1
    warped = ops.warp(frame, flows)
    np.testing.assert_array_equal(warped[0], frame)
    np.testing.assert_array_equal(warped[1, :-1, :-2], frame[1:, 2:])


@given(seeds)
def test_composing_affine_flows_multiplies_their_matrices(seed):
    grid = np.asarray(ops.pixel_grid(30, 40))
    first, second = (np.eye(2) + 0.02 * m for m in normal(seed, (2, 2), (2, 2)))
    composed = ops.compose(grid @ first - grid, grid @ second + 3 - grid)
    np.testing.assert_allclose(
        composed[5:-5, 5:-5], (grid @ first @ second + 3 - grid)[5:-5, 5:-5], atol=1e-4
    )


def test_occlusion_is_what_a_square_covers_and_what_leaves_the_frame():
    forward, backward, expected = (
        np.zeros((20, 30, 2)),
        np.zeros((20, 30, 2)),
        np.zeros((20, 30), bool),
    )
    forward[..., 1], backward[..., 1] = -1, 1
    forward[5:12, 5:12, 0], backward[4:11, 9:16, 0] = 4, -4
    expected[5:12, 12:16] = expected[0] = True
    np.testing.assert_array_equal(ops.occlusion(forward, backward), expected)


@pytest.mark.parametrize("size", [(5, 30), (14, 6)])
def test_resizing_flow_equals_opencv_and_scales_the_vectors(size):
    (flow,) = normal(0, (*SIZE, 2))
    expected = cv2.resize(flow, size[::-1]) * (size[1] / SIZE[1], size[0] / SIZE[0])
    np.testing.assert_allclose(ops.resize_flow(flow, size, antialias=False), expected, atol=1e-4)


@pytest.mark.parametrize("function", [ops.warp, ops.splat, ops.compose, ops.occlusion])
def test_arrays_of_other_sizes_are_refused(function):
    with pytest.raises(FlowjaxError, match="to go with the flow"):
        function(np.zeros((4, 5, 2)), np.zeros((5, 4, 2)))
