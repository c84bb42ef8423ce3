"""DIP's correlations against plain loops."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowjax import ops
from flowjax.ops.patchmatch import NEIGHBOURS

from . import numpy_reference as reference
from .helpers import normal

HEIGHT, WIDTH, CHANNELS = 9, 11, 6
seeds = st.integers(0, 2**16)


def inputs(seed):
    first, second, flow = normal(seed, *[(HEIGHT, WIDTH, n) for n in (CHANNELS, CHANNELS, 2)])
    return first, second, 3 * flow


def inside(x, y):
    return np.clip(x, 0, WIDTH - 1), np.clip(y, 0, HEIGHT - 1)


def read(image, x, y):
    return reference.bilinear(image, *inside(x, y))


def at(image, x, y):
    return image[inside(x, y)[::-1]]


@pytest.mark.parametrize("radius", [1, 2])
@settings(max_examples=3)
@given(seeds)
def test_local_search(radius, seed):
    first, second, flow = inputs(seed)
    result = jax.jit(ops.local_search, static_argnums=3)(first, second, flow, radius)
    offsets = range(-radius, radius + 1)
    for y, x in np.ndindex(HEIGHT, WIDTH):
        places = [np.array(inside(x + dx, y + dy)) for dx in offsets for dy in offsets]
        expected = [(first[y, x] * read(second, *(p + at(flow, *p)))).mean() for p in places]
        np.testing.assert_allclose(result[y, x], expected, atol=1e-5)


@pytest.mark.parametrize("neighbours", [4, 8])
@settings(max_examples=3)
@given(seeds)
def test_the_three_forms_of_propagation(neighbours, seed):
    first, second, flow = inputs(seed)
    offsets = NEIGHBOURS[: neighbours + 1]
    mixed, separate = (
        np.asarray(
            ops.inverse_propagation(first, ops.stack_neighbours(second, neighbours, mixed=m), flow)
        )
        for m in (True, False)
    )
    forward = np.asarray(ops.forward_propagation(first, second, flow, neighbours))
    for y, x in np.ndindex(HEIGHT, WIDTH):
        own, target = first[y, x], np.array(inside(*(flow[y, x] + (x, y))))
        copies = np.array([read(second, *(target + offset)) for offset in offsets])
        np.testing.assert_allclose(separate[y, x], (own * copies).mean(axis=1), atol=1e-5)
        misread = own.reshape(-1, 2, 1) * copies.reshape(-1, 2, len(offsets))
        np.testing.assert_allclose(mixed[y, x], misread.mean(axis=0).ravel(), atol=1e-5)
        tried = [read(second, *np.add(at(flow, x + dx, y + dy), (x, y))) for dx, dy in offsets]
        np.testing.assert_allclose(forward[y, x], (own * tried).mean(axis=1), atol=1e-5)
