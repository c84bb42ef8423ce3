"""Square windows of maps, with a map for every point.

All taps of a window share one fractional offset, so sampling cuts one patch at whole pixels and
blends it. Taps outside a map count as zero, and x is the slow index, as RAFT's checkpoints expect.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from .convolution import EXACT

Maps = Float[Array, "points _height _width"]
Corners = Int[Array, "points 2"]
Patches = Float[Array, "points side side"]
Centres = Float[Array, "points levels 2"]
Windows = Float[Array, "points levels taps taps"]


def sample_windows(levels: Sequence[Maps], centres: Centres, radius: int) -> Windows:
    """Samples `levels[l][i]` at the (x, y) `centres[i, l]` plus whole offsets up to `radius`."""
    corners = patch_corners(centres, radius)
    patches = [cut_patches(maps, corners[:, i], 2 * radius + 2) for i, maps in enumerate(levels)]
    return blend_patches(patches, centres)


def patch_corners(centres: Centres, radius: int) -> Int[Array, "points levels 2"]:
    """The first pixel of the patch, 2 radius + 2 across, that each window needs."""
    return jnp.floor(centres).clip(-(2**20), 2**20).astype(jnp.int32) - radius


def blend_patches(patches: Sequence[Patches], centres: Centres) -> Windows:
    """Each level's patches, cut at `patch_corners`, as bilinear samples."""
    # Fused into the blend, each value would be gathered four times.
    patch = lax.optimization_barrier(jnp.stack(patches, axis=1))
    right, down = jnp.moveaxis(centres - jnp.floor(centres), -1, 0)[..., None, None]
    patch = (1 - right) * patch[..., :-1, :] + right * patch[..., 1:, :]
    return ((1 - down) * patch[..., :-1] + down * patch[..., 1:]).astype(patches[0].dtype)


def cut_patches(maps: Maps, corners: Corners, side: int) -> Patches:
    """`side` pixels of each map, to the right of and below its (x, y) corner."""
    if not maps.size:  # A tiny frame's coarsest maps.
        return jnp.zeros_like(maps, shape=(len(maps), side, side))
    return lax.platform_dependent(
        maps,
        corners,
        tpu=functools.partial(cut_by_products, side=side),
        default=functools.partial(cut_by_gather, side=side),
    )


def cut_by_gather(maps: Maps, corners: Corners, side: int) -> Patches:
    def cut(scores: Float[Array, "height width"], corner: Int[Array, " 2"]) -> Float[Array, "n n"]:
        height, width = scores.shape
        x, y = corner[:, None] + jnp.arange(side)
        x, y = x[:, None], y[None]
        patch = scores.ravel().at[y * width + x].get(mode="clip", wrap_negative_indices=False)
        return jnp.where((x >= 0) & (x < width) & (y >= 0) & (y < height), patch, 0)

    return jax.vmap(cut)(maps, corners)


def cut_by_products(maps: Maps, corners: Corners, side: int) -> Patches:
    """Multiplies each map by two selection matrices. It reads more, but needs no gather."""
    x, y = corners.T[..., None] + jnp.arange(side)
    across = jax.nn.one_hot(x, maps.shape[2], dtype=maps.dtype)
    down = jax.nn.one_hot(y, maps.shape[1], dtype=maps.dtype)
    columns = jnp.einsum("pix,pyx->piy", across, maps, precision=EXACT)
    return jnp.einsum("piy,pjy->pij", columns, down, precision=EXACT)
