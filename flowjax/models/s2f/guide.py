"""What interpolation needs of a frame. It depends on no match, so all rounds share it."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .geodesic import all_distances, nearby_distances
from .grid import STEP
from .images import Planes, smooth
from .superpixels import superpixels

CELL_RADIUS = 3
_REGIONS = 1800  # At most, whatever the frame's size, so that all their distances stay cheap.


class Guide(NamedTuple):
    """Small superpixels (cells), one around each grid point, and large ones (regions) of cells.

    The weights fall with geodesic distance, so they barely cross an edge.
    """

    cell_of_pixel: Int[Array, "height width"]
    region_of_cell: Int[Array, "rows columns"]
    centres: Float[Array, "2 regions"]
    region_weights: Float[Array, "regions regions"]
    cell_weights: Float[Array, "window rows columns"]


def make_guide(lab: Planes) -> Guide:
    cells = superpixels(smooth(lab, 1), STEP, compactness=3, iterations=0)
    colours = cells.centres[:3]
    size = max(2, math.ceil(math.sqrt(colours[0].size / _REGIONS)))
    regions = superpixels(colours, size, compactness=6)
    # A power, unlike an exponential, lets a region far from all matches listen to many of them.
    region_weights = (1 + all_distances(regions.centres[:3], step=1.5) / 30) ** -6
    cell_weights = jnp.exp(-nearby_distances(colours, step=1, radius=CELL_RADIUS) / 6)
    centres = STEP * regions.centres[3:].reshape(2, -1) + STEP // 2
    return Guide(cells.labels, regions.labels, centres, region_weights, cell_weights)
