"""Outlines of layers: rounded to square, plump to hair-thin, ragged, and with holes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .draws import Draws, rotation
from .noise import Plane, value_noise


class Shapes(NamedTuple):
    """One shape per layer; under `vmap`, one shape."""

    centre: Float[Array, "*layers 2"]
    axes: Float[Array, "*layers 2 2"]
    radii: Float[Array, "*layers 2"]
    squareness: Float[Array, "*layers"]
    grain: Float[Array, "*layers"]  # The size of bumps and holes, in pixels.
    raggedness: Float[Array, "*layers"]
    solidity: Float[Array, "*layers"]  # Holes open where the noise's magnitude exceeds this.
    seed: Int[Array, "*layers"]


def draw_shapes(draw: Draws, height: int, width: int, tiny: Bool[np.ndarray, " layers"]) -> Shapes:
    layers, size = len(tiny), (height * width) ** 0.5
    radius = jnp.where(
        tiny, draw.uniform(4, 12, layers), size * draw.log_uniform(0.06, 0.4, layers)
    )
    thin = draw.chance(0.2, layers) & ~tiny
    breadth = jnp.where(thin, draw.log_uniform(1, 7, layers), radius * draw.uniform(0.4, 1, layers))
    grain = radius * draw.log_uniform(0.2, 1, layers)
    holed = draw.chance(0.3, layers) & ~tiny & ~thin
    return Shapes(
        centre=draw.uniform(0, 1, layers, 2) * np.array([width, height]),
        axes=rotation(np.pi * draw.signed(layers)),
        radii=jnp.stack([radius * (1 + thin), breadth], axis=-1),
        squareness=jnp.clip(draw.uniform(-1, 1.3, layers), -0.8, 1),
        grain=grain,
        raggedness=0.5 * grain * draw.uniform(0, 1, layers) * draw.chance(0.7, layers),
        solidity=jnp.where(holed, draw.log_uniform(0.08, 0.6, layers), 9),
        seed=draw.uniform(0, 2**30, layers).astype(jnp.int32),
    )


def coverage(shape: Shapes, x: Plane, y: Plane) -> Plane:
    """How much of the pixel at (x, y) one shape covers, from 0 to 1."""
    x, y = x - shape.centre[0], y - shape.centre[1]
    along, across = (axis[0] * x + axis[1] * y for axis in shape.axes)
    noise = value_noise(along / shape.grain, across / shape.grain, shape.seed)
    u, v = along / shape.radii[0], (across + shape.raggedness * noise) / shape.radii[1]
    # From a diamond, through an ellipse at 0, to a rectangle.
    round_norm, square_norm = jnp.sqrt(u * u + v * v), jnp.maximum(abs(u), abs(v))
    inside = (1 - round_norm - shape.squareness * (square_norm - round_norm)) * shape.radii[1]
    outside_holes = (shape.solidity - abs(noise)) * shape.grain
    return jnp.clip(0.5 + jnp.minimum(inside, outside_holes), 0, 1)
