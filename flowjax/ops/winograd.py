"""Winograd's minimal filtering: a stride-1 convolution in 3 to 10 times fewer multiplications.

XLA's CPU convolutions already run near the processor's peak, so the only way to be faster is to
do less arithmetic. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .types import FeatureMap, Kernel

# The output tile for each kernel shape. Larger tiles save more and round worse: with these, float32
# errors are typically under 1e-5 of the output's spread, or 2e-4 for 7x7.
TILES = {(3, 3): (4, 4), (1, 5): (1, 8), (5, 1): (8, 1), (7, 7): (4, 6)}
_POINTS = (0, 1, -1, 1 / 2, -2, 2, -1 / 2, 3 / 4, -4 / 3, 4, -1 / 4)
# In input and output values: a map above the first goes in bands of the second, to stay in cache.
_WHOLE_VALUES, _BAND_VALUES = 2**22, 2**19

_Sums = Float[Array, "points inputs outputs"] | None  # A kernel's gradient, before its transform.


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


def _transform_by_product(
    x: FeatureMap, axis: int, of: _Transforms
) -> Float[Array, "points batch _y _x channels"]:
    """Transforms the overlapping tiles along `axis` into a new axis of points."""
    tile, points = of.output.shape
    span = x.shape[axis] - points + 1
    if x.size <= _BAND_VALUES:
        elements = np.arange(points)[:, None] + np.arange(0, span, tile)
        tiles = jnp.moveaxis(jnp.take(x, elements, axis, mode="clip"), axis, 0)
    else:  # Apart from whatever made `x`, these are plain copies, and twice as fast as a gather.
        x = lax.optimization_barrier(x)
        tiles = jnp.stack([lax.slice_in_dim(x, i, i + span, tile, axis) for i in range(points)])
    return jnp.tensordot(of.signal, tiles, 1)


def _transform_by_loop(
    x: Float[Array, "p batch y width channels"], of: _Transforms
) -> Float[Array, "p points batch y x channels"]:
    """The same along the width, in one loop without copies."""
    tile, points = of.output.shape
    span = x.shape[3] - points + 1
    elements = (lax.slice_in_dim(x[:, None], i, i + span, tile, 4) for i in range(points))
    columns = of.signal.T[..., None, None, None, None]
    return functools.reduce(jnp.add, map(jnp.multiply, columns, elements))


def _axes(size: tuple[int, ...]) -> tuple[_Transforms, _Transforms]:
    (tile_height, tile_width), (rows, columns) = TILES[size[0], size[1]], size[:2]
    return _transforms(tile_height, rows), _transforms(tile_width, columns)


def _outer(
    down: Float[np.ndarray, "a b"], across: Float[np.ndarray, "c d"]
) -> Float[np.ndarray, "a c b d"]:
    """Both axes' transforms as one."""
    return np.einsum("ab,cd->acbd", down, across)


def _pad(x: FeatureMap, size: tuple[int, ...], rows: int) -> FeatureMap:
    """The convolution's zeros, and enough more to fill whole tiles and a multiple of `rows`."""
    top, left = size[0] // 2, size[1] // 2
    bottom, right = top + -x.shape[1] % rows, left + -x.shape[2] % TILES[size[0], size[1]][1]
    return jnp.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])


def _transform_input(
    x: FeatureMap, size: tuple[int, ...]
) -> Float[Array, "p q batch y x channels"]:
    """Evaluates each tile (y, x) of a padded map at each point (p, q)."""
    down, across = _axes(size)
    if size[0] == 1:
        return _transform_by_product(x, 2, across)[None]
    # Two loops would be fused into one that reads a whole tile for every value that it writes.
    return _transform_by_loop(_transform_by_product(x, 1, down), across)


def _transform_cotangent(
    x: FeatureMap, size: tuple[int, ...]
) -> Float[Array, "points tiles channels"]:
    """The transpose of the output's transform, on a map of whole tiles."""
    down, across = _axes(size)
    height, width = len(down.output), len(across.output)
    x = lax.optimization_barrier(x)  # As plain copies, which are far faster than a transposition.
    tiles = jnp.stack([x[:, i::height, j::width] for i, j in np.ndindex(height, width)])
    to_points = _outer(down.output.T, across.output.T).reshape(-1, len(tiles))
    return jnp.tensordot(to_points, tiles.reshape(len(tiles), -1, x.shape[3]), 1)


def _band_rows(x: FeatureMap, kernel: Kernel) -> int:
    (batch, height, width, _), tile_height = x.shape, TILES[kernel.shape[0], kernel.shape[1]][0]
    tile_rows = -(-height // tile_height)
    values = batch * height * width * sum(kernel.shape[2:])
    bands = min(-(-values // _BAND_VALUES), tile_rows) if values > _WHOLE_VALUES else 1
    return -(-tile_rows // bands) * tile_height


def winograd_convolve(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Cross-correlates with a kernel of a shape in `TILES`, with zero padding to keep the size."""
    return winograd_with_gradient(x, kernel, None)[0]


def winograd_with_gradient(
    x: FeatureMap, kernel: Kernel, cotangent: FeatureMap | None
) -> tuple[FeatureMap, Kernel | None]:
    """`winograd_convolve`, and the kernel's gradient for `cotangent`, from one transform of `x`."""
    (batch, height, width, inputs), size, rows = x.shape, kernel.shape, _band_rows(x, kernel)
    down, across = _axes(size)
    kernels = jnp.tensordot(_outer(down.kernel, across.kernel), kernel, 2)
    x, gradient = _pad(x, size, rows), None
    if cotangent is not None:
        spare = (0, -height % rows), (0, -width % len(across.output))
        cotangent = jnp.pad(cotangent, [(0, 0), *spare, (0, 0)])
        gradient = jnp.zeros_like(kernels).reshape(-1, *size[2:])

    def convolve_band(gradient: _Sums, top: Int[Array, ""] | int) -> tuple[_Sums, FeatureMap]:
        points = _transform_input(lax.dynamic_slice_in_dim(x, top, rows + size[0] - 1, 1), size)
        if cotangent is not None and gradient is not None:
            # With one axis of points and one of tiles, XLA multiplies without transposing.
            tiles = _transform_cotangent(lax.dynamic_slice_in_dim(cotangent, top, rows, 1), size)
            gradient += jnp.einsum("ptc,ptd->pcd", points.reshape(len(tiles), -1, inputs), tiles)
        products = jnp.einsum("pqbyxc,pqcd->pqbyxd", points, kernels)
        tiles = jnp.tensordot(_outer(down.output, across.output), products, 2)
        tiles = jnp.einsum("ijbyxd->byixjd", tiles)  # i and j count within a tile.
        return gradient, tiles.reshape(batch, rows, -1, size[3])

    if rows >= height:
        gradient, y = convolve_band(gradient, 0)
    else:
        gradient, y = lax.scan(convolve_band, gradient, jnp.arange(0, height, rows))
        y = y.swapaxes(0, 1).reshape(batch, -1, *y.shape[3:])
    if gradient is not None:
        from_points = _outer(down.kernel.T, across.kernel.T).reshape(*size[:2], -1)
        gradient = jnp.tensordot(from_points, gradient, 1)
    return y[:, :height, :width], gradient
