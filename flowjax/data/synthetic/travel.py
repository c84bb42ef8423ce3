"""A camera that travels over open ground: motion follows depth, and streams out of the frame."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .draws import Draws, rotation
from .motion import Motions, invert
from .shapes import Shapes

_GROUND = 1  # The layer that becomes the ground.
_GROUND_RADIUS = 20_000  # Pixels: a square this large is a half-plane.
_MAX_NEARNESS = 0.3  # What the camera covers of its distance to any point in view.


def draw_travel(
    draw: Draws,
    shapes: Shapes,
    motions: Motions,
    shown: Bool[Array, " layers"],
    height: int,
    width: int,
    max_motion: float,
) -> tuple[Shapes, Motions, Bool[Array, " layers"]]:
    """The same scene with a ground and fewer objects, of which some keep their own motion."""
    layers = len(shown)
    shapes, camera = _ground_and_camera(
        draw, shapes, height, width, max_motion * draw.log_uniform(0.15, 1)
    )
    passed = motions._replace(
        homography=camera, inverse=invert(camera), amplitude=jnp.zeros_like(motions.amplitude)
    )
    moving = draw.chance(0.15, layers) & (np.arange(layers) > _GROUND)
    motions = jax.tree.map(functools.partial(jax.vmap(jnp.where), moving), motions, passed)
    shown &= draw.uniform(0, 1, layers) < draw.uniform(0.2, 1)
    return shapes, motions, shown.at[_GROUND].set(True)


def _ground_and_camera(
    draw: Draws, shapes: Shapes, height: int, width: int, pace: Float[Array, ""]
) -> tuple[Shapes, Float[Array, "layers 3 3"]]:
    """The shapes with a ground among them, and the camera's homography for each layer.

    Every layer is a plane. With p measured from the point that the camera heads for, a plane's
    nearness n(p) is linear, and p moves to p / (1 - n(p)).
    """
    layers, size = len(shapes.centre), jnp.array([width, height], jnp.float32)
    # A crop of a wide view: that point is often outside it.
    heading = size * jnp.stack([draw.uniform(-0.7, 1.7), draw.uniform(-0.3, 0.6)])
    axes = rotation(0.15 * min(1, height / width) * draw.signed())
    down, corners = axes[1], size * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) - heading
    below = (corners * down).sum(axis=-1)
    fastest = (below * jnp.linalg.norm(corners, axis=-1)).max()
    steepness = jnp.minimum(pace / fastest, _MAX_NEARNESS / below.max())

    # An object is as near as the ground at its foot, and may recede like a wall along the way.
    centres = shapes.centre - heading
    feet = (centres * down).sum(axis=-1) + shapes.radii[:, 0]
    nearness = steepness * jnp.clip(feet, 0.15 * below.max(), below.max())
    nearness = nearness.at[0].set(steepness * below.max() * draw.uniform(0, 0.4))
    centres = centres.at[0].set(size / 2 - heading)
    recession = draw.uniform(0, 1, layers) * draw.chance(0.6, layers) * jnp.sign(centres[:, 0])
    sideways = nearness * recession / jnp.maximum(abs(centres[:, 0]), width)
    slopes = jnp.stack([sideways, 0 * sideways], axis=-1).at[_GROUND].set(steepness * down)
    offsets = (nearness - sideways * centres[:, 0]).at[_GROUND].set(0)
    direction = jnp.where(draw.chance(0.25), -1, 1)  # Backwards, as ahead of a runner.
    slopes, offsets = direction * slopes, direction * offsets

    last_rows = jnp.column_stack([-slopes, 1 - offsets + (slopes * heading).sum(axis=-1)])
    steering = pace * np.array([0.3, 0.05]) * draw.signed(2) * draw.uniform(0, 1) ** 2
    centred = jnp.column_stack([jnp.eye(2), -heading])
    first_rows = centred + (heading + steering)[:, None] * last_rows[:, None]

    ground = Shapes(
        centre=heading + _GROUND_RADIUS * down,
        axes=axes,
        radii=jnp.full(2, _GROUND_RADIUS, jnp.float32),
        squareness=jnp.ones(()),
        grain=shapes.grain[_GROUND],
        raggedness=jnp.zeros(()),
        solidity=jnp.full((), 9.0),
        seed=shapes.seed[_GROUND],
    )
    shapes = jax.tree.map(lambda values, value: values.at[_GROUND].set(value), shapes, ground)
    return shapes, jnp.concatenate([first_rows, last_rows[:, None]], axis=1)
