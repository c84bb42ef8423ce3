"""Bilinear resizing. Pixels are squares, so the outer edges of the two images coincide."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def resize(
    images: Float[Array, "*batch height width channels"],
    size: tuple[int, ...],
    *,
    antialias: bool = True,
) -> Float[Array, "*batch new_height new_width channels"]:
    """To (height, width). Without `antialias`, shrinking skips pixels, as PyTorch's does."""
    shape = (*images.shape[:-3], *size, images.shape[-1])
    return jax.image.resize(images, shape, "linear", antialias)


def resize_flow(
    flow: Float[Array, "*batch height width 2"], size: tuple[int, ...], *, antialias: bool = True
) -> Float[Array, "*batch new_height new_width 2"]:
    """Resizes dense flow, and scales its vectors with the image."""
    factors = jnp.array([size[1] / flow.shape[-2], size[0] / flow.shape[-3]], jnp.float32)
    return resize(flow, size, antialias=antialias) * factors
