"""Instance normalisation."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

NORM_EPSILON = 1e-5  # PyTorch's; Flax defaults to 1e-6.


def instance_norm(
    x: Float[Array, "*batch height width channels"],
) -> Float[Array, "*batch height width channels"]:
    """Gives each channel of each image zero mean and unit variance. Statistics are float32."""
    centred = x - x.mean((-3, -2), dtype=jnp.float32, keepdims=True)
    variance = jnp.square(centred).mean((-3, -2), keepdims=True)
    return (centred * lax.rsqrt(variance + NORM_EPSILON)).astype(x.dtype)
