"""Matches lie on a grid, so that their list has a static shape."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

STEP = 4

Vectors = Shaped[Array, "2 rows columns"]  # u, then v.
Tree = TypeVar("Tree")


class Matches(NamedTuple):
    """One place for each cell of the grid."""

    vectors: Vectors
    valid: Bool[Array, "rows columns"]


def middles(side: int, step: int = STEP) -> Int[np.ndarray, " cells"]:
    """The middle pixel of each cell along a side."""
    return np.minimum(np.arange(0, side, step) + step // 2, side - 1)


def grid_points(height: int, width: int) -> Int[Array, "2 rows columns"]:
    """The x and y of each cell's middle pixel."""
    return jnp.stack(jnp.meshgrid(middles(width), middles(height)))


def on_grid(x: Shaped[Array, "*batch height width"]) -> Shaped[Array, "*batch rows columns"]:
    return x[..., middles(x.shape[-2]), :][..., middles(x.shape[-1])]


def each_way(function: Callable[[Int[Array, ""]], Tree]) -> Tree:
    """Its results for 0 (forward) and 1 (backward), stacked. As a loop, it is compiled once."""
    return jax.lax.map(function, jnp.arange(2))


def way(both: Tree, direction: Int[Array, ""] | int) -> Tree:
    return jax.tree.map(lambda x: x[direction], both)
