"""Procedural textures: octaves of clouds, blobs, tiles, streaks or bars."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ...ops.convolution import EXACT
from .draws import Draws, rotation
from .noise import Plane, value_noise

_WAVELENGTHS = np.array([128, 56, 24, 11, 5, 2.5], np.float32)  # Pixels, before random scaling.
_BARRED_OCTAVE = 3


class Textures(NamedTuple):
    """One texture per layer."""

    base: Float[Array, "layers 3"]
    patchiness: Float[Array, " layers"]  # How far the first octave wipes out the others' detail.
    to_lattice: Float[Array, "layers octaves 2 2"]
    blockiness: Float[Array, "layers octaves"]
    gain: Float[Array, "layers octaves"]  # Above 1 the noise saturates into sharp-edged blobs.
    colour: Float[Array, "layers octaves 3"]
    seed: Int[Array, " layers"]  # Small enough to be exact in float32.
    barred: Bool[Array, "layers octaves"]  # Evenly spaced bars instead of noise.


def draw_textures(draw: Draws, layers: int) -> Textures:
    shape = layers, len(_WAVELENGTHS)
    wavelength = _WAVELENGTHS * draw.log_uniform(0.8, 1.6, *shape)
    stretch = jnp.where(draw.chance(0.3, *shape), draw.log_uniform(2, 20, *shape), 1)
    sides = jnp.stack([wavelength * stretch, wavelength], axis=-1)
    # Octaves that share an angle look built; the others look grown.
    turn = draw.signed(*shape) * draw.chance(0.6, layers, 1) + draw.signed(layers, 1)
    tiled, blobs = draw.chance(0.2, *shape), draw.chance(0.4, *shape)

    contrast = draw.log_uniform(0.05, 0.25, layers, 1) * jnp.where(
        draw.chance(0.1, layers, 1), 0.1, 1
    )
    slope = (wavelength / 16) ** draw.uniform(-0.1, 0.5, layers, 1)
    amplitude = contrast * slope * draw.uniform(0.1, 1, *shape)
    vividness = draw.uniform(0, 1, layers, 1) ** 2
    return Textures(
        base=draw.uniform(0.1, 0.8, layers, 1) * (1 + 0.7 * vividness * draw.signed(layers, 3)),
        patchiness=draw.uniform(0, 4, layers) * draw.chance(0.4, layers),
        to_lattice=rotation(np.pi * turn) / sides[..., None],
        blockiness=jnp.where(tiled, wavelength / 2, 1),
        gain=jnp.where(blobs & ~tiled, draw.uniform(0.15, 0.6, *shape) * wavelength + 1, 1.5),
        colour=amplitude[..., None] * (1 + 1.2 * vividness[..., None] * draw.signed(*shape, 3)),
        seed=draw.uniform(0, 2**23, layers).astype(jnp.int32),
        barred=jnp.zeros(shape, bool),
    )


def add_bars(draw: Draws, textures: Textures, share: float) -> Textures:
    """Makes one octave of some layers a fence, whose repeats match in the wrong places too."""
    layers, octaves = textures.gain.shape
    barred = draw.chance(share, layers, 1) & (np.arange(octaves) == _BARRED_OCTAVE)
    spacing = draw.log_uniform(8, 48, layers, 1)
    turn = draw.signed(layers, 1) * jnp.where(draw.chance(0.6, layers, 1), 0.1, np.pi)
    to_lattice = rotation(turn) / spacing[..., None, None]
    return textures._replace(
        barred=barred,
        to_lattice=jnp.where(barred[..., None, None], to_lattice, textures.to_lattice),
        gain=jnp.where(barred, spacing / 4, textures.gain),
        colour=jnp.where(barred[..., None], draw.uniform(0.08, 0.3, layers, 1, 1), textures.colour),
    )


def paint(
    textures: Textures, layer: Int[Array, "height width"], x: Plane, y: Plane
) -> Float[Array, "3 height width"]:
    """The colour of each pixel's own layer at (x, y). Hidden layers are never painted."""

    layers, octaves = textures.gain.shape
    chosen = (layer.ravel() == np.arange(layers)[:, None]).astype(jnp.float32)

    def own(table: Float[Array, "layers values"]) -> Float[Array, "values height width"]:
        # A product with one-hot columns is several times faster than a gather.
        return jnp.matmul(table.T, chosen, precision=EXACT).reshape(-1, *layer.shape)

    def add_octave(carry: tuple[Array, Plane], i: Array) -> tuple[tuple[Array, Plane], None]:
        image, detail = carry
        columns = (
            textures.to_lattice[:, i].reshape(layers, 4),
            textures.blockiness[:, i],
            textures.gain[:, i],
            textures.seed + i,
            textures.patchiness,
            textures.barred[:, i],
            textures.colour[:, i],
        )
        values = own(jnp.column_stack(columns))
        a, b, c, d, blockiness, gain, seed, patchiness, barred = values[:-3]
        u, v = a * x + b * y, c * x + d * y
        bars = 4 * abs(u - jnp.round(u)) - 1
        noise = jnp.clip(gain * jnp.where(barred, bars, value_noise(u, v, seed, blockiness)), -1, 1)
        image += values[-3:] * (detail * noise)
        return (image, jnp.where(i == 0, jnp.clip(1 - patchiness * noise, 0.05, 1), detail)), None

    start = own(textures.base), jnp.ones_like(x)
    return jax.lax.scan(add_octave, start, jnp.arange(octaves))[0][0]
