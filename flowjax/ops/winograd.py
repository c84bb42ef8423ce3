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


def _axes(size: tuple[int, ...]) -> tuple[_Transforms, _Transforms]:
    (tile_height, tile_width), (rows, columns) = TILES[size[0], size[1]], size[:2]
    return _transforms(tile_height, rows), _transforms(tile_width, columns)


def _outer(
    down: Float[np.ndarray, "a b"], across: Float[np.ndarray, "c d"]
) -> Float[np.ndarray, "a c b d"]:
    """Both axes' transforms as one."""
    return np.einsum("ab,cd->acbd", down, across)


def _transform_input(
    x: FeatureMap, size: tuple[int, ...]
) -> Float[Array, "p q batch y x channels"]:
    """Pads `x`, and evaluates each tile (y, x) at each point (p, q)."""
    down, across = _axes(size)
    top, left = size[0] // 2, size[1] // 2
    bottom, right = top + -x.shape[1] % len(down.output), left + -x.shape[2] % len(across.output)
    x = jnp.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])
    if top and left:
        # A matrix product, since XLA would fuse a second loop with the columns', and the fused one
        # would read a whole tile for every value that it writes.
        x = jnp.tensordot(down.signal, jnp.stack(_tile_elements(x, -3, down)), 1)
    else:
        x = _transform_signal(x, -3, down, into=0)
    return _transform_signal(x, -2, across, into=1)


def winograd_convolve(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Cross-correlates with a kernel of a shape in `TILES`, with zero padding to keep the size."""
    batch, height, width, _ = x.shape
    down, across = _axes(kernel.shape)
    kernels = jnp.tensordot(_outer(down.kernel, across.kernel), kernel, 2)
    products = jnp.einsum("pqbyxc,pqcd->pqbyxd", _transform_input(x, kernel.shape), kernels)
    tiles = jnp.tensordot(_outer(down.output, across.output), products, 2)
    tiles = jnp.einsum("ijbyxd->byixjd", tiles)  # i and j count within a tile.
    padded_height = tiles.shape[1] * tiles.shape[2]
    return tiles.reshape(batch, padded_height, -1, kernel.shape[3])[:, :height, :width]


def winograd_kernel_gradient(x: FeatureMap, cotangent: FeatureMap, size: tuple[int, ...]) -> Kernel:
    """The transpose of `winograd_convolve` in its kernel, with the same savings."""
    batch, height, width, outputs = cotangent.shape
    down, across = _axes(size)
    tile_height, tile_width = len(down.output), len(across.output)
    tiles = jnp.pad(
        cotangent, [(0, 0), (0, -height % tile_height), (0, -width % tile_width), (0, 0)]
    )
    tiles = tiles.reshape(batch, -1, tile_height, -(-width // tile_width), tile_width, outputs)
    products = jnp.einsum("ijpq,byixjd->pqbyxd", _outer(down.output, across.output), tiles)
    # With one axis of points and one of tiles, XLA multiplies the operands without transposing.
    points = products.shape[0] * products.shape[1]
    inputs = _transform_input(x, size).reshape(points, -1, x.shape[3])
    kernels = jnp.einsum("ptc,ptd->pcd", inputs, products.reshape(points, -1, outputs))
    return jnp.tensordot(_outer(down.kernel.T, across.kernel.T).reshape(*size[:2], -1), kernels, 1)
