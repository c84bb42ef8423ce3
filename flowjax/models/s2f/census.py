"""Census descriptors: 256 comparisons around each pixel that brightness does not change."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from .images import GOLDEN_ANGLE, Planes, smooth

_MAX_RADIUS = 47
_REACH = 64  # Of the furthest tap at that radius.
_BITS = 256
_MARGIN = 0.01  # A comparison must win by this much, so that rounding decides none.

Descriptors = UInt32[Array, "height width 8"]


def _spiral(count: int) -> Float[np.ndarray, "count 2"]:
    """Evenly turned points of the unit disc, denser towards its centre."""
    number = np.arange(count) + 1
    turn = number * GOLDEN_ANGLE
    return (number / count)[:, None] ** 0.7 * np.column_stack([np.sin(turn), np.cos(turn)])


def _pattern() -> tuple[Int[np.ndarray, "8 32"], Float[np.ndarray, "8 32 2 2"]]:
    """Each bit's channel and two taps. Most compare with the centre, and some with a nearby tap."""
    taps = np.concatenate([_spiral(64), _spiral(128), _spiral(32), _spiral(32)[:, ::-1]])
    others = np.zeros_like(taps)
    turn = np.arange(128)
    others[64:192] = taps[64:192] + 0.35 * np.column_stack([np.sin(turn), np.cos(turn)])
    channels = np.repeat([0, 1, 2], [192, 32, 32])
    return channels.reshape(8, 32), np.stack([taps, others], axis=1).reshape(8, 32, 2, 2)


def octaves_for(radius: Float[Array, ""]) -> Int[Array, ""]:
    """How much smoothing keeps the taps of a patch from aliasing."""
    return jnp.round(jnp.log2(radius / 4)).clip(1, 4).astype(jnp.int32)


def census(lab: Planes, radius: Float[Array, ""] | float) -> Descriptors:
    """The pattern is stretched to `radius`, up to 47, so no radius needs a new program."""
    _, height, width = lab.shape
    radius = jnp.minimum(radius, _MAX_RADIUS)
    padded = jnp.pad(smooth(lab, octaves_for(radius)), [(0, 0), *[(_REACH, _REACH)] * 2], "edge")
    channels, taps = _pattern()
    corners = _REACH + jnp.round(radius * taps).astype(jnp.int32)

    def add_bit(word: Array, bit: tuple[Array, Array]) -> tuple[Array, None]:
        tap, other = (
            lax.dynamic_slice(padded, (bit[0], *c), (1, height, width))[0] for c in bit[1]
        )
        return 2 * word + (tap > other + _MARGIN), None

    empty = jnp.zeros_like(lab[0], jnp.uint32)
    words = lax.map(lambda bits: lax.scan(add_bit, empty, bits)[0], (channels, corners))
    return jnp.moveaxis(words, 0, -1)


def census_cost(
    own: UInt32[Array, "*shape 8"], other: Descriptors, targets: Int[Array, "2 *shape"]
) -> Float[Array, "*shape"]:
    """The share of bits that differ at the (x, y) `targets`: about a half by chance, 1 outside."""
    (height, width, _), (x, y) = other.shape, targets
    found = other.reshape(-1, 8).at[y * width + x].get(mode="clip", wrap_negative_indices=False)
    counts = lax.population_count(own ^ found)
    differing = sum(counts[..., word] for word in range(8))
    return jnp.where((x >= 0) & (x < width) & (y >= 0) & (y < height), differing / _BITS, 1)
