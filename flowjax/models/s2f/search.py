"""A search of the whole frame, which finds what no neighbour can pass on."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ...ops.convolution import EXACT
from .census import octaves_for
from .grid import Vectors, grid_points, on_grid
from .images import Mask, Planes, smooth

_TARGETS = 2**15
_BLOCK = 128
_POINTS_PER_SOURCE = 6


def _spread(free: Mask, count: int) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """Up to `count` flat places of a mask, evenly thinned, and which of them are real."""
    y, x = (jnp.arange(side) for side in free.shape)
    dither = ((0.5698403 * y % 1)[:, None] + 0.7548777 * x % 1) % 1  # The R2 sequence.
    kept = (free & (dither * free.sum() < 0.97 * count)).ravel()
    return jnp.nonzero(kept, size=count)[0], jnp.arange(count) < kept.sum()


def _describe(lab: Planes, x: Array, y: Array, radius: Array) -> Float[Array, "points 27"]:
    """3x3 smooth colour samples. Most of their mean lightness goes, since lighting changes."""
    _, height, width = lab.shape
    dy, dx = jnp.round(0.6 * radius + 0.5).astype(jnp.int32) * (
        np.indices((3, 3)).reshape(2, -1) - 1
    )
    places = (y[:, None] + dy).clip(0, height - 1) * width + (x[:, None] + dx).clip(0, width - 1)
    light, *colour = smooth(lab, octaves_for(2 * radius)).reshape(3, -1)[:, places]
    return jnp.concatenate([light - 0.7 * light.mean(axis=1, keepdims=True), *colour], axis=1)


def search_everywhere(
    first: Planes, second: Planes, free1: Mask, free2: Mask, radius: Float[Array, ""]
) -> Vectors:
    """For some free grid points, the way to the most alike free pixel of frame 2; else zero.

    The numbers of sources and targets are fixed, so the fewer are free, the denser the search.
    """
    height, width = free1.shape
    points = grid_points(height, width)
    blocks = -(-points[0].size // (_POINTS_PER_SOURCE * _BLOCK))
    slots, used = _spread(on_grid(free1), blocks * _BLOCK)
    targets, real = _spread(free2, min(_TARGETS, -(-height * width // _BLOCK) * _BLOCK))
    x, y = points.reshape(2, -1)[:, slots]
    own = _describe(first, x, y, radius)
    others = _describe(second, targets % width, targets // width, radius)
    # With half the squared length as one more term, the largest product is the nearest target.
    penalty = jnp.where(real, jnp.square(others).sum(axis=1) / 2, 1e30)
    others = jnp.column_stack([others, -penalty]).reshape(-1, _BLOCK, 28)

    def nearest(sources: Float[Array, "block 28"]) -> Int[Array, " block"]:
        # A maximum is far quicker than its position, so find the best group first.
        group = (
            jnp.einsum("sc,gtc->sgt", sources, others, precision=EXACT).max(axis=2).argmax(axis=1)
        )
        within = jnp.einsum("sc,stc->st", sources, others[group], precision=EXACT).argmax(axis=1)
        return group * _BLOCK + within

    own = jnp.pad(own, [(0, 0), (0, 1)], constant_values=1).reshape(blocks, _BLOCK, 28)
    found = targets[lax.map(nearest, own).ravel()]
    vectors = jnp.stack([found % width - x, found // width - y]) * used
    return jnp.zeros_like(points).reshape(2, -1).at[:, slots].add(vectors).reshape(points.shape)
