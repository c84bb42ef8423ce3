"""All-pairs correlation of two feature maps, and its lookup. Per image: `vmap` over a batch."""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from .convolution import EXACT
from .pyramid import mean_pyramid
from .strips import even_strips, strip_of_rows
from .windows import sample_windows


class CorrelationPyramid(struct.PyTreeNode):
    """For each pixel of frame 1, a map of its scores against frame 2 at every level.

    With several strips, pixels are in the order of `even_strips`.
    """

    levels: tuple[Float[Array, "*batch pixels _height _width"], ...]
    strips: int = struct.field(pytree_node=False)


def correlate(
    features1: Float[Array, "height width channels"],
    features2: Float[Array, "height width channels"],
    weights: Float[Array, "strips strips"] | None = None,
    *,
    levels: int = 4,
) -> CorrelationPyramid:
    """Dot products of all pixel pairs over the root of the channel count, pooled over frame 2.

    `weights[i, j]`, from `strip_weights`, scales the scores between strip i of frame 1 and strip j
    of frame 2.
    """
    height, _, channels = features1.shape
    # Scaling and pooling are linear, so they apply to the features and not the far larger volume.
    sources, targets = features1[None], features2[None] * channels**-0.5
    if weights is not None:
        # Weights come before pooling, since coarse cells straddle strips: a pyramid per strip.
        sources = features1[even_strips(height, len(weights))[0]]
        targets = targets * weights[:, strip_of_rows(height, len(weights)), None, None]
    pixels = sources.size // channels
    volumes = (
        jnp.einsum("syxc,svuc->syxvu", sources, level.astype(sources.dtype), precision=EXACT)
        for level in mean_pyramid(targets, levels)
    )
    return CorrelationPyramid(tuple(v.reshape(pixels, *v.shape[3:]) for v in volumes), len(sources))


@functools.partial(jax.jit, static_argnames="radius")
def lookup(
    pyramid: CorrelationPyramid, targets: Float[Array, "height width 2"], *, radius: int
) -> Float[Array, "height width channels"]:
    """Each pixel's scores in a window around its (x, y) target in frame 2, at every level.

    With n = 2 radius + 1, the channel is level n² + (dx + radius) n + (dy + radius).
    """
    height, width, _ = targets.shape
    rows, slots = even_strips(height, pyramid.strips)
    targets = targets[rows] if pyramid.strips > 1 else targets
    centres = targets.reshape(-1, 1, 2) * 0.5 ** jnp.arange(len(pyramid.levels))[:, None]
    scores = sample_windows(pyramid.levels, centres, radius).reshape(rows.size, width, -1)
    return scores[slots] if pyramid.strips > 1 else scores
