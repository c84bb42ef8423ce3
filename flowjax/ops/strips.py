"""Horizontal strips of a feature map, and the weights between them."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def strip_of_rows(height: int, strips: int) -> Int[np.ndarray, " {height}"]:
    """The strip that each row lies in. Strips differ by at most a row, and may be empty."""
    return np.arange(height) * strips // height


def strip_weights(factors: Float[Array, " distances"]) -> Float[Array, "distances+1 distances+1"]:
    """The weight between every two strips: 1 within a strip, `factors[d - 1]` at distance d."""
    strips = np.arange(len(factors) + 1)
    return jnp.pad(factors, (1, 0), constant_values=1)[abs(strips[:, None] - strips)]


def even_strips(
    height: int, strips: int
) -> tuple[Int[np.ndarray, "{strips} depth"], Int[np.ndarray, " {height}"]]:
    """Lays rows out in strips of one depth, so that all strips fit one batched matrix product.

    Returns the row in each slot, and the flat slot of each row. Spare slots hold some other row.
    """
    strip = strip_of_rows(height, strips)
    first_rows = np.searchsorted(strip, np.arange(strips))
    depth = -(-height // strips)
    rows = np.minimum(first_rows[:, None] + np.arange(depth), height - 1)
    return rows, strip * depth + np.arange(height) - first_rows[strip]
