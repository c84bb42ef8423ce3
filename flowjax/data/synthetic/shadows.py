"""A shadow that slides over the layers behind its caster. The flow stays that of the surface."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .draws import Draws
from .motion import Motions, backward
from .noise import Plane
from .shapes import Shapes, coverage


class Shadow(NamedTuple):
    caster: Int[Array, ""]
    shape: Shapes
    motion: Motions
    depth: Float[Array, ""]  # The part of the light that it takes.

    @classmethod
    def draw(
        cls, draw: Draws, shapes: Shapes, motions: Motions, objects: int, share: float
    ) -> "Shadow":
        """The nearest full-sized object casts it, whether or not the scene shows that object."""
        shape, motion = jax.tree.map(lambda values: values[objects], (shapes, motions))
        shape = shape._replace(
            centre=shape.centre + shape.radii[0] * draw.signed(2),
            radii=shape.radii * draw.uniform(1, 2.5, 2),
        )
        return cls(jnp.int32(objects), shape, motion, draw.uniform(0.3, 0.85) * draw.chance(share))

    def light(self, layer: Int[Array, "height width"], x: Plane, y: Plane, *, moved: bool) -> Plane:
        """What reaches each pixel of frame 1 or, `moved`, of frame 2, from 0 to 1."""
        covered = coverage(self.shape, *(backward(self.motion, x, y) if moved else (x, y)))
        return 1 - self.depth * covered * (layer < self.caster)
