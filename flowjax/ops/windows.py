"""Bilinear samples of a square window at each level of a pyramid, with a pyramid for every point.

Both forms give the same values. Taps outside a map count as zero, and x is a window's slow index,
as RAFT's checkpoints expect.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from .convolution import EXACT

Levels = Sequence[Float[Array, "points _height _width"]]
Centres = Float[Array, "points levels 2"]
Windows = Float[Array, "points levels side side"]


def sample_windows(levels: Levels, centres: Centres, radius: int) -> Windows:
    """Samples `levels[l][i]` at the (x, y) `centres[i, l]` plus whole offsets up to `radius`."""
    # A tiny frame's coarsest maps are empty. One zero reads the same, and can be indexed.
    levels = [maps if maps.size else jnp.zeros((len(maps), 1, 1), maps.dtype) for maps in levels]
    return lax.platform_dependent(
        levels,
        centres,
        tpu=functools.partial(windows_by_products, radius=radius),
        default=functools.partial(windows_by_gather, radius=radius),
    )


def windows_by_gather(levels: Levels, centres: Centres, radius: int) -> Windows:
    """All taps of a window share one fractional offset, so this reads one patch and blends it."""

    def read(scores: Float[Array, "height width"], corner: Int[Array, " 2"]) -> Float[Array, "n n"]:
        height, width = scores.shape
        x, y = corner[:, None] + jnp.arange(-radius, radius + 2)
        x, y = x[:, None], y[None]
        patch = scores.ravel().at[y * width + x].get(mode="clip", wrap_negative_indices=False)
        return jnp.where((x >= 0) & (x < width) & (y >= 0) & (y < height), patch, 0)

    corners = jnp.floor(centres)
    patches = [jax.vmap(read)(m, corners[:, i].astype(jnp.int32)) for i, m in enumerate(levels)]
    # Fused into the blend, each value would be gathered four times.
    patch = lax.optimization_barrier(jnp.stack(patches, axis=1))
    right, down = jnp.moveaxis(centres - corners, -1, 0)[..., None, None]
    patch = (1 - right) * patch[..., :-1, :] + right * patch[..., 1:, :]
    return ((1 - down) * patch[..., :-1] + down * patch[..., 1:]).astype(levels[0].dtype)


def windows_by_products(levels: Levels, centres: Centres, radius: int) -> Windows:
    """Multiplies each map by two interpolation matrices. It reads more, but needs no gather."""

    def weights(centre: Float[Array, " points"], size: int) -> Float[Array, "points side size"]:
        corner = jnp.floor(centre)[:, None, None]
        fraction = centre[:, None, None] - corner
        step = jnp.arange(size) - jnp.arange(-radius, radius + 1)[:, None] - corner
        return ((step == 0) * (1 - fraction) + (step == 1) * fraction).astype(levels[0].dtype)

    windows = []
    for i, maps in enumerate(levels):
        across = weights(centres[:, i, 0], maps.shape[2])
        down = weights(centres[:, i, 1], maps.shape[1])
        columns = jnp.einsum("pix,pyx->piy", across, maps, precision=EXACT)
        windows.append(jnp.einsum("piy,pjy->pij", columns, down, precision=EXACT))
    return jnp.stack(windows, axis=1)
