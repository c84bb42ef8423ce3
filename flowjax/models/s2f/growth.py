"""Superpixel growth: from sparse matches to the regions that count as matched."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ... import ops
from .grid import Matches
from .guide import Guide
from .images import Mask, Planes, smooth

Cells = Bool[Array, "rows columns"]

_MAX_DIFFERENCE = 3.0  # In Lab's units.
_MAX_MISMATCH = 0.3  # Of the local contrast.


def explained_cells(
    first: Planes, second: Planes, flow: Float[Array, "height width 2"], guide: Guide
) -> Cells:
    """The small superpixels that look the same where `flow` points.

    Either their colours agree or, where the lighting has changed, their fine detail does.
    """
    warped = jnp.moveaxis(ops.warp(jnp.moveaxis(second, 0, -1), flow, "edge"), -1, 0)
    both = smooth(jnp.concatenate([first, warped]), 1)
    own, other = both[::3] - smooth(both[::3], 2)
    difference = jnp.sqrt(sum(jnp.square(both[:3] - both[3:])))
    terms = [
        difference - _MAX_DIFFERENCE,
        abs(own - other) - _MAX_MISMATCH * (abs(own) + abs(other)),
    ]
    labels, cells = guide.cell_of_pixel.ravel(), guide.region_of_cell.size
    excess = jax.ops.segment_sum(jnp.stack(terms, -1).reshape(-1, 2), labels, cells).min(axis=1)
    return (excess <= 0).reshape(guide.region_of_cell.shape)


def grow_matched(guide: Guide, matches: Matches, explained: Cells) -> Mask:
    """Each large superpixel that holds a match spreads it to its `explained` cells."""
    regions = guide.region_of_cell.ravel()
    counts = jax.ops.segment_sum(matches.valid.ravel().astype(int), regions, guide.centres.shape[1])
    return (explained.ravel() & (counts[regions] > 0))[guide.cell_of_pixel]
