"""Layers, stacked and moved, as two frames and the flow between them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from ... import ops
from ...errors import FlowjaxError
from .draws import Draws
from .effects import Tones, draw_effects, photograph
from .motion import Motions, backward, draw_motions, forward
from .noise import Plane
from .shadows import Shadow
from .shapes import Shapes, coverage, draw_shapes
from .textures import add_bars, draw_textures, paint
from .travel import draw_travel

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
        travel: the share of scenes in which the camera travels over open ground, like a car's.
        tones: grade whole scenes: grey, tinted, dark or overexposed.
        bars: the share of layers with evenly spaced bars, like a fence.
        shadows: the share of scenes with a shadow that moves over the surfaces it falls on.
        longest_streak: where motion blur is cut off, in pixels.
    """

    objects: int = 12
    small_objects: int = 3
    min_motion: float = 1.0
    max_motion: float = 256.0
    effects: bool = True
    travel: float = 0.0
    tones: bool = False
    bars: float = 0.0
    shadows: float = 0.0
    longest_streak: int = 24

    def __post_init__(self) -> None:
        if min(self.objects, self.small_objects) < 0 or not 0 < self.min_motion <= self.max_motion:
            raise FlowjaxError(f"Expected counts from 0, and 0 < min_motion <= max_motion: {self}.")
        if not 0 <= self.travel <= min(self.objects, 1):
            raise FlowjaxError(f"travel is from 0 to 1, and needs an object as its ground: {self}.")
        for name, low, high in (("bars", 0, 1), ("shadows", 0, 1), ("longest_streak", 1, 512)):
            if not low <= getattr(self, name) <= high:
                raise FlowjaxError(f"{name} is from {low} to {high}, but is {getattr(self, name)}.")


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

    def cover(layer: tuple[Shapes, Motions]) -> Plane:
        return coverage(layer[0], *(backward(layer[1], x, y) if moved else (x, y)))

    numbers = np.arange(len(shown), dtype=np.int32)[:, None, None]
    covered = shown[:, None, None] * jax.lax.map(cover, (shapes, motions))
    covered = jnp.where(numbers == 0, 1, covered)

    def nearest_behind(limit: Array | int) -> _Surface:
        layer = jnp.where((covered > 0) & (numbers < limit), numbers, 0).max(axis=0)
        u, v = _move_each(backward, motions, layer, x, y) if moved else (x, y)
        return _Surface(layer, u, v, jnp.take_along_axis(covered, layer[None], axis=0)[0])

    front = nearest_behind(len(shown))
    return front, nearest_behind(front.layer)


def _move_each(
    move: Callable[[Motions, Plane, Plane], tuple[Plane, Plane]],
    motions: Motions,
    layer: Int[Array, "height width"],
    x: Plane,
    y: Plane,
) -> tuple[Plane, Plane]:
    """Each point, by the motion of its own layer."""

    def move_layer(i: Array, points: tuple[Plane, Plane]) -> tuple[Plane, Plane]:
        motion = jax.tree.map(lambda values: values[i], motions)
        return _choose(layer == i, move(motion, x, y), points)

    return jax.lax.fori_loop(0, len(motions.phase), move_layer, (x, y))


def _choose(condition: Bool[Array, "..."], first: Tree, second: Tree) -> Tree:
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
    # Numbers of their own, so that these options leave the rest of a scene as it is.
    further = Draws(jax.random.fold_in(scene_key, 1), 20 + 5 * layers)
    tones = Tones.draw(further)
    if options.travel:
        layout = shapes, motions, shown
        travelled = draw_travel(further, *layout, height, width, options.max_motion)
        shapes, motions, shown = _choose(further.chance(options.travel), travelled, layout)
    if options.bars:
        textures = add_bars(
            Draws(jax.random.fold_in(scene_key, 2), 5 * layers), textures, options.bars
        )
    shade = Draws(jax.random.fold_in(scene_key, 3), 6)
    shadow = Shadow.draw(shade, shapes, motions, options.objects, options.shadows)
    look = functools.partial(_look, shapes, motions, shown)

    def render(front: _Surface, back: _Surface, flow: Array, *, moved: bool) -> Array:
        near, far = (paint(textures, side.layer, side.x, side.y) for side in (front, back))
        image = far + front.covered * (near - far)
        layer = _owner(front, back).layer
        if options.shadows:
            image *= shadow.light(layer, x, y, moved=moved)
        if options.tones:
            image = tones.apply(image)
        if options.effects:
            key, distance = camera_keys[moved], 1 - layer / layers
            image = photograph(effects, key, image, distance, flow, x, y, options.longest_streak)
        return jnp.moveaxis(jnp.round(255 * image.clip(0, 1)).astype(jnp.uint8), 0, -1)

    x, y = jnp.moveaxis(ops.pixel_grid(height, width), -1, 0)
    first, second = look(x, y, moved=False), look(x, y, moved=True)
    layer, source = _owner(*first).layer, _owner(*second)
    to_x, to_y = _move_each(forward, motions, layer, x, y)
    flow, backward_flow = jnp.stack([to_x - x, to_y - y]), jnp.stack([source.x - x, source.y - y])
    outside = (to_x < 0) | (to_x > width - 1) | (to_y < 0) | (to_y > height - 1)
    return Scene(
        render(*first, flow, moved=False),
        render(*second, backward_flow, moved=True),
        jnp.moveaxis(flow, 0, -1),
        outside | (_owner(*look(to_x, to_y, moved=True)).layer > layer),
    )
