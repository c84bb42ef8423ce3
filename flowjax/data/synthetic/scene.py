"""Layers, stacked and moved, as two frames and the flow between them."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from ... import ops
from ...errors import FlowjaxError
from .draws import Draws
from .effects import draw_effects, photograph
from .motion import Motions, backward, draw_motions, forward
from .noise import Plane
from .shapes import Shapes, coverage, draw_shapes
from .textures import draw_textures, paint

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class SceneOptions:
    """What scenes hold.

    Attributes:
        objects: layers in front of the background. A scene shows about half of them to all.
        small_objects: further ones, 8 to 24 px across, that may move fast in a slow scene.
        min_motion, max_motion: the range of a scene's pace, which is about its fastest motion, in
            pixels. Most of its pixels move several times slower.
        effects: fog, motion blur, defocus, changing light and noise.
    """

    objects: int = 12
    small_objects: int = 3
    min_motion: float = 1.0
    max_motion: float = 256.0
    effects: bool = True

    def __post_init__(self) -> None:
        if min(self.objects, self.small_objects) < 0 or not 0 < self.min_motion <= self.max_motion:
            raise FlowjaxError(f"Expected counts from 0, and 0 < min_motion <= max_motion: {self}.")


class Scene(NamedTuple):
    """`occluded` marks pixels of frame 1 that frame 2 hides or leaves out. They have flow too."""

    frame1: UInt8[Array, "height width 3"]
    frame2: UInt8[Array, "height width 3"]
    flow: Float[Array, "height width 2"]
    occluded: Bool[Array, "height width"]


class _Surface(NamedTuple):
    """At each pixel: a layer, and the point of it that lies there, in frame 1's coordinates."""

    layer: Int[Array, "height width"]
    x: Plane
    y: Plane
    covered: Plane


def _look(
    shapes: Shapes,
    motions: Motions,
    shown: Bool[Array, " layers"],
    x: Plane,
    y: Plane,
    *,
    moved: bool,
) -> tuple[_Surface, _Surface]:
    """The two nearest layers at (x, y) of frame 1 or, `moved`, of frame 2. They soften edges."""

    def surface(i: Array) -> _Surface:
        shape, motion = jax.tree.map(lambda values: values[i], (shapes, motions))
        u, v = backward(motion, x, y) if moved else (x, y)
        return _Surface(jnp.full_like(x, i, jnp.int32), u, v, shown[i] * coverage(shape, u, v))

    def stack(i: Array, nearest: tuple[_Surface, _Surface]) -> tuple[_Surface, _Surface]:
        new = surface(i)
        return _choose(new.covered > 0, (new, nearest[0]), nearest)

    background = surface(jnp.array(0))._replace(covered=jnp.ones_like(x))
    return jax.lax.fori_loop(1, len(shown), stack, (background, background))


def _choose(condition: Bool[Array, "height width"], first: Tree, second: Tree) -> Tree:
    return jax.tree.map(functools.partial(jnp.where, condition), first, second)


def _owner(front: _Surface, back: _Surface) -> _Surface:
    """The surface that a pixel's flow belongs to."""
    return _choose(front.covered > 0.5, front, back)


def generate_scene(
    key: Array, height: int, width: int, options: SceneOptions | None = None
) -> Scene:
    """One scene. Call it under `jit`, and `vmap` it over keys for a batch."""
    options = options or SceneOptions()
    layers = 1 + options.objects + options.small_objects
    tiny = np.arange(layers) > options.objects
    scene_key, *camera_keys = jax.random.split(key, 3)
    draw = Draws(scene_key, 200 * layers)
    shapes, textures = draw_shapes(draw, height, width, tiny), draw_textures(draw, layers)
    motions = draw_motions(
        draw, shapes, tiny, height, width, options.min_motion, options.max_motion
    )
    shown = draw.uniform(0, 1, layers) < draw.uniform(0.5, 1)
    effects = draw_effects(draw)
    look = functools.partial(_look, shapes, motions, shown)

    def render(front: _Surface, back: _Surface, flow: Array, key: Array) -> Array:
        near, far = (paint(textures, side.layer, side.x, side.y) for side in (front, back))
        image = far + front.covered * (near - far)
        if options.effects:
            image = photograph(
                effects, key, image, 1 - _owner(front, back).layer / layers, flow, x, y
            )
        return jnp.moveaxis(jnp.round(255 * image.clip(0, 1)).astype(jnp.uint8), 0, -1)

    x, y = jnp.moveaxis(ops.pixel_grid(height, width), -1, 0)
    first, second = look(x, y, moved=False), look(x, y, moved=True)
    layer, source = _owner(*first).layer, _owner(*second)

    def move(i: Array, targets: tuple[Plane, Plane]) -> tuple[Plane, Plane]:
        motion = jax.tree.map(lambda values: values[i], motions)
        return _choose(layer == i, forward(motion, x, y), targets)

    to_x, to_y = jax.lax.fori_loop(0, layers, move, (x, y))
    flow, backward_flow = jnp.stack([to_x - x, to_y - y]), jnp.stack([source.x - x, source.y - y])
    outside = (to_x < 0) | (to_x > width - 1) | (to_y < 0) | (to_y > height - 1)
    return Scene(
        render(*first, flow, camera_keys[0]),
        render(*second, backward_flow, camera_keys[1]),
        jnp.moveaxis(flow, 0, -1),
        outside | (_owner(*look(to_x, to_y, moved=True)).layer > layer),
    )
