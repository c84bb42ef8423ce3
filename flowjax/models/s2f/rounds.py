"""The slow-to-fast loop: match, interpolate, hide what is explained, and try again on the rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from ... import ops
from .consistency import accept
from .grid import Matches, each_way, on_grid, way
from .growth import Cells, explained_cells, grow_matched
from .guide import make_guide
from .images import to_lab
from .interpolation import interpolate_matches
from .masking import mask_matched
from .matching import SCALES, match_both_ways
from .search import search_everywhere
from .settings import Settings


class Round(NamedTuple):
    """Frame 1 after a round: its flow, the pixels that this explains, and those it finds hidden."""

    flow: Float[Array, "*n height width 2"]
    matched: Bool[Array, "*n height width"]
    occluded: Bool[Array, "*n height width"]


_State = tuple[Matches, Round, Array]  # Of both directions, with the explained cells.


def slow_to_fast(
    frames: Float[Array, "2 height width 3"],
    rounds: int,
    settings: Settings,
    initial_flow: Float[Array, "height width 2"] | None = None,
) -> Round:
    """Every round's result along a first axis, for two RGB frames from 0 to 1."""
    labs = jax.vmap(to_lab)(frames)
    guides = lax.map(make_guide, labs)

    def one_round(state: _State, number: Array) -> tuple[_State, Round]:
        matches, before, explained = state
        radius, free = settings.radius * settings.growth**number, ~before.matched
        working = jax.vmap(mask_matched)(labs, before.matched)
        # The first round needs context to tell look-alikes apart. Later, few rivals are left.
        context = jnp.where(number, 0.7, 5) * radius
        found = each_way(
            lambda i: search_everywhere(working[i], working[1 - i], free[i], free[1 - i], context)
        )
        starts = jnp.rint(on_grid(jnp.moveaxis(before.flow, -1, 1))).astype(int)
        first_scale = jnp.where(number, len(SCALES) - 1, 0)
        fields = match_both_ways(working, jnp.stack([starts, found], axis=1), radius, first_scale)

        # Wider patches overlap more, so they agree more easily.
        strict = settings.replace(min_support=settings.min_support + 2.5 * jnp.minimum(number, 3))
        new = each_way(
            lambda i: accept(way(fields, i), fields.vectors[1 - i], explained[i], strict)
        )
        new &= on_grid(free)
        matches = Matches(
            jnp.where(new[:, None], fields.vectors, matches.vectors), new | matches.valid
        )
        flows = each_way(lambda i: interpolate_matches(way(guides, i), way(matches, i)))

        def judge(i: Array) -> tuple[Round, Cells]:
            # Matches are whole pixels, so the round trip gets more room than usual.
            occluded = ops.occlusion(flows[i], flows[1 - i], relative=0.02, absolute=4.0)
            explained = explained_cells(labs[i], labs[1 - i], flows[i], way(guides, i))
            matched = grow_matched(way(guides, i), way(matches, i), explained)
            return Round(flows[i], matched & ~occluded, occluded), explained

        after, explained = each_way(judge)
        return (matches, after, explained), way(after, 0)

    flows, none = jnp.zeros_like(frames[..., :2]), jnp.zeros_like(frames[..., 0], bool)
    nothing = Matches(on_grid(jnp.zeros_like(labs[:, :2], int)), on_grid(none))
    start = Round(flows if initial_flow is None else flows.at[0].set(initial_flow), none, none)
    return lax.scan(one_round, (nothing, start, nothing.valid), jnp.arange(rounds))[1]
