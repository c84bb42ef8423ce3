"""From flow on a coarse grid to flow in pixels of the frame."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .convolution import EXACT


def upsample_convex(
    flow: Float[Array, "*batch height width 2"], logits: Float[Array, "*batch height width mask"]
) -> Float[Array, "*batch fine_height fine_width 2"]:
    """Makes each fine vector a softmax-weighted mean of the 3x3 coarse vectors around it.

    For a factor s there are 9 s² logits: neighbour (row-major), then fine row, then fine column.
    Flow beyond the border counts as zero.
    """
    *batch, height, width, _ = flow.shape
    factor = math.isqrt(logits.shape[-1] // 9)
    logits = logits.astype(jnp.float32).reshape(*batch, height, width, 9, factor**2)
    padded = jnp.pad(factor * flow, [(0, 0)] * len(batch) + [(1, 1), (1, 1), (0, 0)])
    shifted = [padded[..., y : y + height, x : x + width, :] for y, x in np.ndindex(3, 3)]
    weights, neighbours = jax.nn.softmax(logits, axis=-2), jnp.stack(shifted, axis=-2)
    fine = jnp.einsum("...kc,...ks->...cs", neighbours, weights, precision=EXACT)
    fine = jnp.einsum("...yxcij->...yixjc", fine.reshape(*flow.shape, factor, factor))
    return fine.reshape(*batch, height * factor, width * factor, 2)


def upsample_bilinear(
    flow: Float[Array, "*batch height width 2"], factor: int
) -> Float[Array, "*batch {factor}*height {factor}*width 2"]:
    """Resizes with corner pixels aligned, which `jax.image.resize` cannot, and scales vectors."""

    def interpolation(size: int) -> Float[np.ndarray, "fine size"]:
        positions = np.linspace(0, size - 1, size * factor)
        return np.maximum(0, 1 - abs(positions[:, None] - np.arange(size))).astype(np.float32)

    down, across = interpolation(flow.shape[-3]), interpolation(flow.shape[-2])
    flow = jnp.einsum("...yxc,jx->...yjc", factor * flow, across, precision=EXACT)
    return jnp.einsum("iy,...yjc->...ijc", down, flow, precision=EXACT)
