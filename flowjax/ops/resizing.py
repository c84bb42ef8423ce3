"""Bilinear resizing. Pixels are squares, so the outer edges of the two images coincide."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .convolution import EXACT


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
    return resize(_scale_vectors(flow, size), size, antialias=antialias)


def resize_flow_aligned(
    flow: Float[Array, "*batch height width 2"], size: tuple[int, ...]
) -> Float[Array, "*batch new_height new_width 2"]:
    """The same with the centres of the corner pixels aligned, which `jax.image.resize` cannot."""

    def interpolation(old: int, new: int) -> Float[Array, "new old"]:
        whole, fraction = np.divmod(np.linspace(0, old - 1, new)[:, None], 1)
        return jnp.maximum(0, 1 - abs(whole - jnp.arange(old) + fraction)).astype(flow.dtype)

    (height, width), flow = flow.shape[-3:-1], _scale_vectors(flow, size)
    if width != size[1]:
        flow = jnp.einsum("...yxc,jx->...yjc", flow, interpolation(width, size[1]), precision=EXACT)
    if height != size[0]:
        flow = jnp.einsum(
            "iy,...yjc->...ijc", interpolation(height, size[0]), flow, precision=EXACT
        )
    return flow


def _scale_vectors(
    flow: Float[Array, "*batch height width 2"], size: tuple[int, ...]
) -> Float[Array, "*batch height width 2"]:
    return flow * jnp.array([size[1] / flow.shape[-2], size[0] / flow.shape[-3]], jnp.float32)
