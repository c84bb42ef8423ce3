"""RAFT's and SPyNet's colour augmentation, on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Frame = Float[Array, "3 height width"]

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
# As columns: the principal axes of ImageNet's RGB values, times their eigenvalues.
_IMAGENET_COLOUR_AXES = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
) * (0.2175, 0.0188, 0.0045)


def _grey(frame: Frame) -> Float[Array, "height width"]:
    return 0.299 * frame[0] + 0.587 * frame[1] + 0.114 * frame[2]


def _shift_hue(frame: Frame, turns: Float[Array, ""]) -> Frame:
    red, green, blue = frame
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    others = jnp.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = jnp.where(value == red, green - blue, others) / jnp.maximum(chroma, 1e-8) + 6 * turns
    sector = np.array([5, 3, 1])[:, None, None] + sixths
    sector -= 6 * jnp.floor(sector / 6)
    return value - chroma * jnp.clip(jnp.minimum(sector, 4 - sector), 0, 1)


def adjust(
    frames: Float[Array, "2 3 height width"],
    kinds: Array,
    amounts: Float[Array, " 2"],
    joint: Bool[Array, ""],
) -> Float[Array, "2 3 height width"]:
    """One change to each frame: a hue shift in turns, or else 1 + amount as the factor."""
    means = jax.vmap(_grey)(frames).mean(axis=(1, 2))

    def adjust_one(frame: Frame, kind: Array, amount: Array, mean: Array) -> Frame:
        neutral = (kind == CONTRAST) * mean + (kind == SATURATION) * _grey(frame)
        scaled = jnp.clip(frame + amount * (frame - neutral), 0, 1)
        return jnp.where(kind == HUE, _shift_hue(frame, amount), scaled)

    return jax.vmap(adjust_one)(frames, kinds, amounts, jnp.where(joint, means.mean(), means))


def jitter_colours(
    key: Array, frames: Float[Array, "2 height width 3"], sparse: Bool[Array, ""]
) -> Float[Array, "2 height width 3"]:
    """Changes brightness, contrast, saturation and hue, in random order. Frames run from 0 to 1.

    With dense ground truth the changes are stronger, and one time in five differ between frames.
    """
    numbers = jax.random.uniform(key, (3, 4, 2))
    joint = sparse | (numbers[2, 0, 0] >= 0.2)
    ranks, amounts = jnp.where(joint, numbers[:2, :, :1], numbers[:2])
    kinds = jnp.argsort(ranks, axis=0)
    limit = jnp.where(kinds == HUE, jnp.where(sparse, 0.3, 0.5) / 3.14, jnp.where(sparse, 0.3, 0.4))
    return _adjust_in_turn(frames, kinds, limit * (2 * amounts - 1), joint)


def jitter_like_spynet(
    key: Array, frames: Float[Array, "2 height width 3"]
) -> Float[Array, "2 height width 3"]:
    """Uniform noise; then brightness, contrast, saturation and lighting, alike in both frames."""
    keys = jax.random.split(key, 4)
    frames += jax.random.uniform(keys[0], frames.shape, maxval=0.1)
    kinds = jax.random.permutation(keys[1], HUE)
    amounts = jax.random.uniform(keys[2], [HUE], minval=-0.4, maxval=0.4)
    kinds, amounts = (jnp.stack([x, x], axis=1) for x in (kinds, amounts))
    frames = _adjust_in_turn(frames, kinds, amounts, jnp.array(True))
    lighting = (_IMAGENET_COLOUR_AXES * 0.1 * jax.random.normal(keys[3], [3])).sum(axis=1)
    return jnp.clip(frames + lighting, 0, 1)


def _adjust_in_turn(
    frames: Float[Array, "2 height width 3"],
    kinds: Array,
    amounts: Float[Array, "changes 2"],
    joint: Bool[Array, ""],
) -> Float[Array, "2 height width 3"]:
    planar, _ = jax.lax.scan(
        lambda planar, change: (adjust(planar, change[0], change[1], joint), None),
        jnp.moveaxis(frames, -1, 1),
        (kinds, amounts),
    )
    return jnp.moveaxis(planar, 1, -1)


def add_noise(
    key: Array, frames: Float[Array, "2 height width 3"], most: float
) -> Float[Array, "2 height width 3"]:
    """Gaussian noise, with a deviation of up to `most` grey levels of 255."""
    level_key, noise_key = jax.random.split(key)
    deviation = jax.random.uniform(level_key) * most / 255
    return jnp.clip(frames + deviation * jax.random.normal(noise_key, frames.shape), 0, 1)
