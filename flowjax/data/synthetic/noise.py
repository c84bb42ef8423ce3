"""Value noise: a function of position, so that a moved layer needs no resampling."""

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

Plane = Float[Array, "height width"]


def _lattice_value(x: Plane, y: Plane, seed: ArrayLike) -> Plane:
    """A hash of whole coordinates, from -1 to 1."""
    bits = jnp.asarray(seed, jnp.int32) + x.astype(jnp.int32) * 73856093
    bits += y.astype(jnp.int32) * 19349663
    for multiplier in (1540483477, 668265263):
        bits = (bits ^ (bits >> 15)) * multiplier
    return bits.astype(jnp.float32) / 2.0**31


def value_noise(x: Plane, y: Plane, seed: ArrayLike, blockiness: ArrayLike = 1) -> Plane:
    """From -1 to 1, with features one unit wide. `blockiness` above 1 turns them into tiles."""

    def ease(fraction: Plane) -> Plane:
        t = jnp.clip((fraction - 0.5) * blockiness + 0.5, 0, 1)
        return t * t * (3 - 2 * t)

    left, top = jnp.floor(x), jnp.floor(y)
    across, down = ease(x - left), ease(y - top)
    upper, lower = (
        (1 - across) * _lattice_value(left, row, seed)
        + across * _lattice_value(left + 1, row, seed)
        for row in (top, top + 1)
    )
    return upper + down * (lower - upper)
