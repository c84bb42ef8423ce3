"""Census matching by propagation and search, after Flow Fields (Bailer et al., ICCV 2015)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .census import Descriptors, census, census_cost
from .grid import Vectors, each_way, grid_points
from .images import GOLDEN_ANGLE, shifted

Costs = Float[Array, "rows columns"]
_Best = tuple[Vectors, Costs]

SCALES = 6.0, 3.2, 1.8, 1.0  # Multiples of the radius.
_COST_PER_PIXEL = 2e-4  # Of two equally good vectors, the slower wins.


class Field(NamedTuple):
    """Each grid point's best vector, its cost, and the least cost of other vectors nearby."""

    vectors: Int[Array, "*ways 2 rows columns"]
    costs: Float[Array, "*ways rows columns"]
    rivals: Float[Array, "*ways rows columns"]


def _schedule() -> tuple[Int[np.ndarray, "steps 2"], Float[np.ndarray, "steps 2 1 1"]]:
    """For each step, the neighbour whose vector is tried, in cells, and a change to that vector."""
    steps = []
    for jump in (1, 2, 1, 8, 4, 2, 1, 4, 2, 1, 1):
        steps += [(0, jump, 0), (jump, 0, 0), (0, -jump, 0), (-jump, 0, 0)]
        steps += [(0, 0, 2), (0, 0, 1), (0, 0, 1)]
    table, turn = np.array(steps), GOLDEN_ANGLE * np.arange(len(steps))
    changes = table[:, 2:] * np.column_stack([np.cos(turn), np.sin(turn)])
    return table[:, :2], changes[..., None, None]


def propagate(
    first: Descriptors,
    second: Descriptors,
    candidates: Int[Array, "n 2 rows columns"],
    radius: Float[Array, ""],
) -> Vectors:
    """The cheapest among each grid point's candidates, its neighbours' vectors and small changes.

    Changes stay small on purpose: look-alikes further off are then never found.
    """
    points = grid_points(*first.shape[:2])
    own, reach = first[points[1], points[0]], jnp.maximum(radius / 6, 1)

    def consider(best: _Best, vectors: Vectors) -> tuple[_Best, None]:
        cost = census_cost(own, second, points + vectors) + _COST_PER_PIXEL * jnp.hypot(*vectors)
        return (jnp.where(cost < best[1], vectors, best[0]), jnp.minimum(cost, best[1])), None

    def step(best: _Best, move: tuple[Array, Array]) -> tuple[_Best, None]:
        return consider(
            best, shifted(best[0], move[0][0], move[0][1]) + jnp.rint(reach * move[1]).astype(int)
        )

    neighbours, changes = _schedule()
    best = candidates[0], jnp.full_like(candidates[0, 0], jnp.inf, jnp.float32)
    best = lax.scan(consider, best, candidates)[0]
    return lax.scan(step, best, (jnp.asarray(neighbours), jnp.asarray(changes)))[0][0]


def rate(
    first: Descriptors, second: Descriptors, vectors: Vectors, radius: Float[Array, ""]
) -> Field:
    """The costs of the vectors, and of their rivals on a ring around each."""
    points = grid_points(*first.shape[:2])
    own, turn = first[points[1], points[0]], np.arange(8) * np.pi / 4
    directions = np.column_stack([np.cos(turn), np.sin(turn)])
    offsets = jnp.rint(0.6 * radius * directions).astype(int)[..., None, None]

    def lowest(rivals: Costs, offset: Array) -> tuple[Costs, None]:
        return jnp.minimum(rivals, census_cost(own, second, points + vectors + offset)), None

    costs = census_cost(own, second, points + vectors)
    return Field(vectors, costs, lax.scan(lowest, jnp.ones_like(costs), offsets)[0])


def match_both_ways(
    labs: Float[Array, "2 3 height width"],
    candidates: Int[Array, "2 n 2 rows columns"],
    radius: Float[Array, ""] | float,
    first_scale: Int[Array, ""] | int = 0,
) -> Field:
    """The forward and the backward field, from wide patches down to `radius`.

    Only the first of the `SCALES` in use sees the candidates, so that its context decides.
    """

    def at_scale(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        wide, so_far = jnp.array(SCALES)[number] * radius, state[0][:, None]
        described = lax.map(lambda lab: census(lab, wide), labs)
        offered = jnp.where(number == first_scale, candidates, so_far)
        tried = jnp.concatenate([so_far, offered], axis=1)
        return each_way(
            lambda i: propagate(described[i], described[1 - i], tried[i], wide)
        ), described

    start = candidates[:, 0], jnp.zeros_like(labs, jnp.uint32, (2, *labs.shape[2:], 8))
    vectors, described = lax.fori_loop(first_scale, len(SCALES), at_scale, start)
    return each_way(lambda i: rate(described[i], described[1 - i], vectors[i], jnp.asarray(radius)))
