"""How layers move: a wave, then a homography. Both have exact inverses, so the flow is exact."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...ops.convolution import EXACT
from .draws import Draws, rotation
from .noise import Plane
from .shapes import Shapes


class Motions(NamedTuple):
    """One motion per layer; under `vmap`, one motion."""

    homography: Float[Array, "*layers 3 3"]
    inverse: Float[Array, "*layers 3 3"]
    amplitude: Float[Array, "*layers 2"]
    frequency: Float[Array, "*layers 2"]
    phase: Float[Array, "*layers 2"]


def _homographies(
    centre: Float[Array, "layers 2"],
    shift: Float[Array, "layers 2"],
    deformation: Float[Array, "layers 6"],
    size: float,
) -> Float[Array, "layers 3 3"]:
    """About `centre`: zoom, turn, stretch, shear, and two tilts across a distance of `size`."""
    zoom, turn, stretch, shear, tilt = *deformation.T[:4], deformation[:, 4:] / size
    skew = jnp.stack([1 + stretch, shear, shear, 1 - stretch], axis=-1).reshape(-1, 2, 2)
    linear = jnp.exp(zoom)[:, None, None] * jnp.matmul(rotation(turn), skew, precision=EXACT)
    columns = jnp.concatenate(
        [linear + (centre + shift)[..., None] * tilt[:, None], tilt[:, None]], 1
    )
    target = jnp.pad(centre + shift, [(0, 0), (0, 1)], constant_values=1)
    last = target - (columns * centre[:, None]).sum(axis=-1)
    return jnp.concatenate([columns, last[..., None]], axis=-1)


def draw_motions(
    draw: Draws,
    shapes: Shapes,
    tiny: Bool[np.ndarray, " layers"],
    height: int,
    width: int,
    min_motion: float,
    max_motion: float,
) -> Motions:
    """Layer 0 is the background, which only the camera moves. Later layers are nearer."""
    layers, size = len(tiny), float(np.hypot(height, width))
    # Every scale, leaning to the large.
    speed = max_motion * (min_motion / max_motion) ** (draw.uniform(0, 1) ** 1.7)

    parallax = 1 + draw.uniform(0, 1) * np.linspace(0, 1, layers)[:, None]
    camera_speed = speed * draw.log_uniform(0.1, 0.6) * draw.chance(0.95)
    travelling = draw.chance(0.3)  # Like a car: mostly zoom, over a tilted plane.
    mix = jnp.where(
        travelling, np.array([2, 0.1, 0.2, 0.1, 0.4, 2]), np.array([1, 0.5, 0.2, 0.2, 0.4, 0.4])
    )
    camera = _homographies(
        jnp.tile(np.array([width, height]) * draw.uniform(0.3, 0.7, 2), (layers, 1)),
        parallax * camera_speed * jnp.where(travelling, 0.3, 1) * draw.signed(2),
        parallax * jnp.minimum(3 * camera_speed / size, 0.12) * mix * draw.signed(6),
        size,
    )

    own_speed = speed * draw.log_uniform(0.1, 0.8, layers)
    own_speed = jnp.where(
        tiny, jnp.maximum(own_speed, max_motion * draw.log_uniform(0.03, 0.6, layers)), own_speed
    )
    own_speed *= (tiny | draw.chance(0.75, layers)) & (np.arange(layers) > 0)
    strain = jnp.minimum(0.5 * own_speed / shapes.radii[:, 0], 0.3)[:, None]
    own = _homographies(
        shapes.centre,
        own_speed[:, None] * rotation(np.pi * draw.signed(layers))[:, 0],
        strain * np.array([0.7, 1, 0.3, 0.3, 0.7, 0.7]) * draw.signed(layers, 6),
        size,
    )

    # The background's wave stands for the parallax of uneven ground.
    extent = shapes.radii[:, :1].at[0].set(size / 2)
    frequency = draw.log_uniform(1, 4, layers, 2) / extent
    amplitude = 0.3 * own_speed.at[0].set(camera_speed)[:, None] * draw.signed(layers, 2)
    amplitude = jnp.clip(amplitude, -0.3 / frequency, 0.3 / frequency) * draw.chance(0.5, layers, 1)
    homography = jnp.matmul(camera, own, precision=EXACT)
    phase = np.pi * draw.signed(layers, 2)
    return Motions(homography, invert(homography), amplitude, frequency, phase)


def invert(homography: Float[Array, "layers 3 3"]) -> Float[Array, "layers 3 3"]:
    """The adjugate, since a homography's scale does not matter."""
    first, second, third = homography.swapaxes(0, 1)
    columns = jnp.cross(second, third), jnp.cross(third, first), jnp.cross(first, second)
    return jnp.stack(columns, axis=-1)


def _project(matrix: Float[Array, "3 3"], x: Plane, y: Plane) -> tuple[Plane, Plane]:
    u, v, w = (row[0] * x + row[1] * y + row[2] for row in matrix)
    w = jnp.maximum(w, 0.01)  # Only far outside the frame: keeps the horizon finite.
    return u / w, v / w


def _wave(motion: Motions, axis: int, across: Plane) -> Plane:
    """A shift along `axis` that depends on the other coordinate alone, and so can be undone."""
    turns = (motion.frequency[axis] * across + motion.phase[axis]) / np.pi
    turns -= 2 * jnp.floor(turns / 2) + 1  # The CPU does not vectorise `%`.
    return motion.amplitude[axis] * 4 * turns * (1 - abs(turns))  # Nearly a sine, and far cheaper.


def forward(motion: Motions, x: Plane, y: Plane) -> tuple[Plane, Plane]:
    """Where a layer's point (x, y) of frame 1 is in frame 2."""
    x = x + _wave(motion, 0, y)
    return _project(motion.homography, x, y + _wave(motion, 1, x))


def backward(motion: Motions, x: Plane, y: Plane) -> tuple[Plane, Plane]:
    """The inverse of `forward`."""
    x, y = _project(motion.inverse, x, y)
    y = y - _wave(motion, 1, x)
    return x - _wave(motion, 0, y), y
