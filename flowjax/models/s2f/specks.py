"""Removing chance matches of a few pixels, whose long vectors would set a picture's whole scale."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

_REACH = 4  # Neighbours lie at every second pixel up to this far.
_UNLIKE = 8.0  # Pixels between two vectors.
_LONELY = 0.7  # The share of unlike neighbours. A square's corner has 0.64.


def remove_specks(flow: Float[Array, "height width 2"]) -> Float[Array, "height width 2"]:
    """Gives patches under about 6 px across the mean flow of what surrounds them."""
    planes = jnp.moveaxis(flow, -1, 0)
    counted = jnp.concatenate([planes, jnp.ones_like(planes[:1])])
    padded = jnp.pad(counted, [(0, 0), (_REACH, _REACH), (_REACH, _REACH)])

    def add(sums: tuple[Array, Array], start: Int[Array, " 3"]) -> tuple[tuple[Array, Array], None]:
        other = lax.dynamic_slice(padded, start, counted.shape)
        unlike = (other[0] - planes[0]) ** 2 + (other[1] - planes[1]) ** 2 > _UNLIKE**2
        return (sums[0] + unlike * other, sums[1] + other[2]), None

    starts = 2 * jnp.array(list(np.ndindex(1, _REACH + 1, _REACH + 1)))
    (unlike, neighbours), _ = lax.scan(add, (0 * counted, 0 * planes[0]), starts)
    around = unlike[:2] / jnp.maximum(unlike[2], 1)
    return jnp.moveaxis(jnp.where(unlike[2] > _LONELY * neighbours, around, planes), 0, -1)
