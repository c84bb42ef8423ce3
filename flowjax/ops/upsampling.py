"""From flow on a coarse grid to flow in pixels of the frame."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .convolution import EXACT
from .resizing import resize_flow_aligned


def upsample_convex(
    flow: Float[Array, "*batch height width n"], logits: Float[Array, "*batch height width mask"]
) -> Float[Array, "*batch fine_height fine_width n"]:
    """Makes each fine vector a softmax-weighted mean of the 3x3 coarse vectors around it.

    For a factor s there are 9 s² logits: neighbour (row-major), then fine row, then fine column.
    Flow beyond the border counts as zero. Channels after (u, v) are averaged, but not scaled.
    """
    *batch, height, width, channels = flow.shape
    factor = math.isqrt(logits.shape[-1] // 9)
    logits = logits.astype(jnp.float32).reshape(*batch, height, width, 9, factor**2)
    scales = np.where(np.arange(channels) < 2, factor, 1).astype(np.float32)
    padded = jnp.pad(scales * flow, [(0, 0)] * len(batch) + [(1, 1), (1, 1), (0, 0)])
    shifted = [padded[..., y : y + height, x : x + width, :] for y, x in np.ndindex(3, 3)]
    weights, neighbours = jax.nn.softmax(logits, axis=-2), jnp.stack(shifted, axis=-2)
    fine = jnp.einsum("...kc,...ks->...cs", neighbours, weights, precision=EXACT)
    fine = jnp.einsum("...yxcij->...yixjc", fine.reshape(*flow.shape, factor, factor))
    return fine.reshape(*batch, height * factor, width * factor, channels)


def upsample_bilinear(
    flow: Float[Array, "*batch height width 2"], factor: int
) -> Float[Array, "*batch {factor}*height {factor}*width 2"]:
    """Enlarges with the corner pixels aligned, and scales the vectors."""
    return resize_flow_aligned(flow, (factor * flow.shape[-3], factor * flow.shape[-2]))
