"""Pixel coordinates. Pixel centres lie on integers; x runs right and y runs down."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def pixel_grid(height: int, width: int) -> Float[Array, "{height} {width} 2"]:
    """The (x, y) of every pixel."""
    x, y = jnp.arange(width, dtype=jnp.float32), jnp.arange(height, dtype=jnp.float32)
    return jnp.stack(jnp.meshgrid(x, y), axis=-1)
