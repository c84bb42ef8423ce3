"""Shortest paths on a grid of colours. A step costs its change of colour, plus `step` per cell."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .images import Planes, shifted

_FAR = 1e6


def _lengths(
    colours: Planes, down: int | Array, right: int | Array, step: float
) -> Float[Array, "rows columns"]:
    change = jnp.sqrt(sum(jnp.square(colours - shifted(colours, down, right))))
    return change + step * jnp.hypot(down, right)


def all_distances(colours: Planes, step: float) -> Float[Array, "cells cells"]:
    """Between every two cells, by sweeps from the four sides: two from each."""
    _, rows, columns = colours.shape
    cells = rows * columns

    def sweep(distances: Array, colours: Planes) -> Array:
        lengths = jnp.stack([_lengths(colours, -1, right, step) for right in (-1, 0, 1)], axis=1)

        def relax(above: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            best, padded = row[0], jnp.pad(above, [(1, 1), (0, 0)], constant_values=_FAR)
            for k in range(3):
                best = jnp.minimum(best, padded[k : k + len(best)] + row[1][k, :, None])
            return best, best

        return lax.scan(relax, jnp.full_like(distances[0], _FAR), (distances, lengths))[1]

    def both_axes(_: Array, state: tuple[Array, Planes]) -> tuple[Array, Planes]:
        distances, colours = state
        for _turn in range(2):  # Each sweep ends with a quarter turn.
            distances, colours = (
                jnp.rot90(sweep(distances, colours)),
                jnp.rot90(colours, axes=(1, 2)),
            )
        return distances, colours

    start = (_FAR * (1 - jnp.eye(cells))).reshape(rows, columns, cells) + jnp.zeros_like(
        colours, shape=()
    )
    return lax.fori_loop(0, 4, both_axes, (start, colours))[0].reshape(cells, cells)


def nearby_distances(
    colours: Planes, step: float, radius: int
) -> Float[Array, "window rows columns"]:
    """From each cell to those of its square `window`, on paths of at most `radius` steps."""
    _, rows, columns = colours.shape
    side = 2 * radius + 1
    moves = jnp.array([m for m in np.ndindex(3, 3) if m != (1, 1)] * radius) - 1

    def relax(distances: Array, move: Array) -> tuple[Array, None]:
        padded = jnp.pad(distances, 1, constant_values=_FAR)
        onward = lax.dynamic_slice(padded, (*(1 - move), *(1 + move)), distances.shape)
        return jnp.minimum(distances, onward + _lengths(colours, move[0], move[1], step)), None

    start = (
        jnp.full_like(colours, _FAR, shape=(side, side, rows, columns)).at[radius, radius].set(0)
    )
    return lax.scan(relax, start, moves)[0].reshape(-1, rows, columns)
