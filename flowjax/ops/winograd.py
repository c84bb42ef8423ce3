"""Winograd's minimal filtering: a stride-1 convolution in 3 to 4 times fewer multiplications.

XLA's CPU convolutions already run near the processor's peak, so the only way to be faster is to
do less arithmetic. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .types import FeatureMap, Kernel

# The output tile for each kernel shape. Larger tiles save more and round worse: with these, float32
# errors stay under 1e-5 of the output's spread.
TILES = {(3, 3): (4, 4), (1, 5): (1, 8), (5, 1): (8, 1)}
_POINTS = (0, 1, -1, 1 / 2, -2, 2, -1 / 2, 3 / 4, -4 / 3, 4, -1 / 4)


class _Transforms(NamedTuple):
    """The matrices of one axis."""

    signal: Float[np.ndarray, "points points"]
    kernel: Float[np.ndarray, "points taps"]
    output: Float[np.ndarray, "tile points"]


def _transforms(tile: int, taps: int) -> _Transforms:
    """Toom-Cook polynomial multiplication, transposed: evaluate at `_POINTS` and at infinity."""
    points = tile + taps - 1

    def evaluation(terms: int) -> Float[np.ndarray, "points terms"]:
        finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(points)).T, evaluation(taps), evaluation(tile).T
    return _Transforms(*(matrix.astype(np.float32) for matrix in matrices))


def _tile_elements(x: Float[Array, "..."], axis: int, of: _Transforms) -> list[Float[Array, "..."]]:
    """The first, second, ... element of each of the overlapping tiles along `axis`."""
    tile, points = of.output.shape
    span = x.shape[axis] - points + 1
    return [lax.slice_in_dim(x, i, i + span, tile, axis) for i in range(points)]


def _transform_signal(
    x: Float[Array, "..."], axis: int, of: _Transforms, *, into: int
) -> Float[Array, "..."]:
    """Transforms the tiles along `axis` into a new axis of points, in one loop without copies."""
    elements = _tile_elements(lax.expand_dims(x, [into]), axis, of)
    columns = of.signal.T.reshape(len(elements), -1, *[1] * (x.ndim - into))
    return functools.reduce(jnp.add, map(jnp.multiply, columns, elements))


def winograd_convolve(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Cross-correlates with a kernel of a shape in `TILES`, with zero padding that keeps the size.

    Where both axes are transformed, rows go through a matrix product and columns through a loop.
    XLA would fuse two loops into one that reads a whole tile for every value that it writes.
    """
    batch, height, width, _ = x.shape
    rows, columns, _, outputs = kernel.shape
    tile_height, tile_width = TILES[rows, columns]
    down, across = _transforms(tile_height, rows), _transforms(tile_width, columns)
    top, left = rows // 2, columns // 2
    bottom, right = top + -height % tile_height, left + -width % tile_width
    x = jnp.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])

    # Axes: p and q are the points down and across, y and x the tiles, i and j lie within a tile.
    if rows > 1 and columns > 1:
        x = jnp.tensordot(down.signal, jnp.stack(_tile_elements(x, -3, down)), 1)
    else:
        x = _transform_signal(x, -3, down, into=0)
    x = _transform_signal(x, -2, across, into=1)
    kernel = jnp.tensordot(np.einsum("pr,qs->pqrs", down.kernel, across.kernel), kernel, 2)
    products = jnp.einsum("pqbyxc,pqcd->pqbyxd", x, kernel)
    tiles = jnp.tensordot(np.einsum("ip,jq->ijpq", down.output, across.output), products, 2)
    tiles = jnp.einsum("ijbyxd->byixjd", tiles)
    return tiles.reshape(batch, -1, width + right - left, outputs)[:, :height, :width]
