"""Colour and smoothing for the stages. Planes are channels-first, which XLA vectorises best."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

Planes = Float[Array, "channels height width"]
Mask = Bool[Array, "height width"]

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # Repeated turns by it spread directions evenly.
# From RGB to XYZ, over the white point D65. Each row adds up to 1, so grey has no colour.
_XYZ = np.array([[0.4340, 0.3762, 0.1898], [0.2127, 0.7151, 0.0722], [0.0178, 0.1095, 0.8727]])


def to_lab(frame: Float[Array, "height width 3"]) -> Planes:
    """CIELab of RGB from 0 to 1, taken as linear, as EpicFlow does: it lifts the shadows."""
    red, green, blue = jnp.moveaxis(frame, -1, 0)
    xyz = jnp.stack([r * red + g * green + b * blue for r, g, b in _XYZ.tolist()])
    x, y, z = jnp.where(xyz > 0.008856, jnp.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def shifted(x: Array, down: int | Int[Array, ""], right: int | Int[Array, ""]) -> Array:
    """The value that lies so far from each element of the last two axes, with the edge repeated."""
    for axis, step in ((-2, down), (-1, right)):
        if not isinstance(step, int) or step:
            x = jnp.take(x, (jnp.arange(x.shape[axis]) + step).clip(0), axis, mode="clip")
    return x


def smooth(x: Planes, octaves: int | Int[Array, ""]) -> Planes:
    """Blurs as `octaves` halvings would, but keeps the size."""

    def once(octave: Int[Array, ""], x: Planes) -> Planes:
        step = 1 << octave
        x = (shifted(x, -step, 0) + 2 * x + shifted(x, step, 0)) / 4
        return (shifted(x, 0, -step) + 2 * x + shifted(x, 0, step)) / 4

    return lax.fori_loop(0, octaves, once, x)


def window(x: Array, radius: int) -> Array:
    """Each element's square of neighbours in the last two axes, on a new first one. Beyond is 0."""
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(radius, radius)] * 2)
    corners = np.array(list(np.ndindex(2 * radius + 1, 2 * radius + 1)), np.int32)
    starts = np.pad(corners, [(0, 0), (x.ndim - 2, 0)])
    return lax.map(lambda start: lax.dynamic_slice(padded, start, x.shape), starts)
