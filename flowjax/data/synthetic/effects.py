"""What the air and the camera do to a scene: fog, blur, changing light and noise."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .draws import Draws
from .noise import Plane, value_noise

Image = Float[Array, "3 height width"]

_STREAK_STEP = 4  # Pixels of a streak per sample. Fewer samples would show as ghosts.


class Effects(NamedTuple):
    """Both frames share these."""

    fog: Float[Array, ""]
    fog_colour: Float[Array, "3 1 1"]
    fog_seed: Array
    shutter: Float[Array, ""]  # The part of the time between frames for which it is open.
    defocus: Float[Array, ""]
    light_change: Float[Array, ""]
    noise: Float[Array, ""]


def draw_effects(draw: Draws) -> Effects:
    return Effects(
        fog=draw.uniform(0.1, 0.8) * draw.chance(0.2),
        fog_colour=draw.uniform(0.3, 0.9) + 0.05 * draw.signed(3, 1, 1),
        fog_seed=draw.uniform(0, 2**30).astype(jnp.int32),
        shutter=draw.uniform(0.1, 0.6) * draw.chance(0.3),
        defocus=jnp.where(draw.chance(0.25), draw.uniform(0.7, 1.8), draw.uniform(0.3, 0.6)),
        light_change=draw.log_uniform(0.02, 0.25) * draw.chance(0.5),
        noise=draw.log_uniform(0.002, 0.03) * draw.chance(0.6),
    )


class Tones(NamedTuple):
    """How a whole scene is graded."""

    saturation: Float[Array, ""]
    tint: Float[Array, "3 1 1"]
    gamma: Float[Array, ""]
    gain: Float[Array, ""]

    @classmethod
    def draw(cls, draw: Draws) -> "Tones":
        coloured = draw.chance(0.85)
        return cls(
            saturation=coloured * draw.uniform(0.15, 1.3).clip(max=1),
            tint=1 + coloured * draw.uniform(0, 0.25) * draw.signed(3, 1, 1),
            gamma=draw.log_uniform(0.7, 1.7),
            gain=draw.log_uniform(0.7, 1.5),
        )

    def apply(self, image: Image) -> Image:
        grey = image.mean(axis=0)
        image = jnp.maximum(grey + self.saturation * (image - grey), 1e-6)
        return jnp.minimum(self.gain * self.tint * jnp.exp(self.gamma * jnp.log(image)), 1)


def _streak(
    image: Image, flow: Float[Array, "2 height width"], x: Plane, y: Plane, longest: int
) -> Image:
    """Averages along each pixel's own motion, centred on the frame's instant."""
    _, height, width = image.shape
    flow = flow / jnp.maximum(jnp.sqrt(flow[0] ** 2 + flow[1] ** 2) / longest, 1)
    times = jnp.asarray(np.linspace(-0.5, 0.5, max(longest // _STREAK_STEP, 2)))

    def add_sample(total: Image, time: Array) -> tuple[Image, None]:
        column = jnp.clip(jnp.round(x + time * flow[0]), 0, width - 1).astype(jnp.int32)
        row = jnp.clip(jnp.round(y + time * flow[1]), 0, height - 1).astype(jnp.int32)
        take = functools.partial(jnp.take, indices=row * width + column, mode="clip")
        return total + jax.vmap(take)(image), None

    return jax.lax.scan(add_sample, jnp.zeros_like(image), times)[0] / len(times)


def _defocus(image: Image, sigma: Float[Array, ""]) -> Image:
    weights = jax.nn.softmax(-0.5 * (np.arange(-3, 4) / sigma) ** 2)
    _, height, width = image.shape
    padded = jnp.pad(image, [(0, 0), (3, 3), (3, 3)], mode="edge")
    rows = jnp.asarray(sum(weights[i] * padded[:, i : i + height] for i in range(7)))
    return jnp.asarray(sum(weights[i] * rows[:, :, i : i + width] for i in range(7)))


def photograph(
    effects: Effects,
    key: Array,
    image: Image,
    distance: Plane,
    flow: Float[Array, "2 height width"],
    x: Plane,
    y: Plane,
    longest_streak: int,
) -> Image:
    """`distance` runs from 0 for the nearest layer to 1. `key` differs between the two frames."""
    seed, grain_seed = jax.random.randint(key, (2,), 0, 2**30)
    billows = 0.8 + 0.2 * value_noise(x / 150, y / 90, effects.fog_seed)
    image += effects.fog * billows * (0.3 + 0.7 * distance) * (effects.fog_colour - image)
    image *= 1 + effects.light_change * value_noise(x / 250, y / 250, seed)
    image = _defocus(_streak(image, effects.shutter * flow, x, y, longest_streak), effects.defocus)
    grain = value_noise(x[None], y[None], grain_seed + np.arange(3)[:, None, None])
    return image + 3**0.5 * effects.noise * grain
