"""Which pixels of frame 1 share which window of frame 2: the bookkeeping of the tiled lookup."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

from .grid import pixel_grid
from .strips import strip_of_rows
from .windows import Corners

_TILE = 9, 8  # At most; the ninth row saves a strip of 17 rows, as at 1080p, a third tile.
_MARGIN = 2  # How far, in cells of the finest level, flow may stray from its tile's median.
_WORTH_A_TILE = 8  # Fewer pixels than this are quicker alone.

Pixels = Bool[Array, " pixels"]


class Groups(struct.PyTreeNode):
    """Groups of pixels, each with one window of frame 2.

    Attributes:
        members: pixel numbers. One past the last pixel marks an empty place.
        origins: each window's strip, top and left.
        count: how many groups, from the first, are in use.
    """

    members: Int[Array, "groups members"]
    origins: Int[Array, "groups 3"]
    count: Int[Array, ""]
    window: tuple[int, int] = struct.field(pytree_node=False)


@dataclass(frozen=True)
class Tiling:
    """The static sizes of one level.

    Attributes:
        size: frame 1's height and width.
        maps: frame 2's number of maps (one, or one per strip), and their height and width.
        level: how many halvings smaller those are.
        side: of a pixel's patch.
    """

    size: tuple[int, ...]
    maps: tuple[int, ...]
    level: int
    side: int

    @property
    def bands(self) -> list[Int[np.ndarray, " _rows"]]:
        """The rows of each row of tiles. None spans two strips."""
        borders = np.flatnonzero(np.diff(strip_of_rows(self.size[0], self.maps[0]))) + 1
        strips = np.split(np.arange(self.size[0]), borders)
        return [band for rows in strips for band in np.array_split(rows, -(-len(rows) // _TILE[0]))]

    @property
    def tile(self) -> tuple[int, int]:
        return max(map(len, self.bands)), min(_TILE[1], self.size[1])

    @property
    def window(self) -> tuple[int, int]:
        """The rows and columns of a tile's window."""
        scale = 0.5**self.level
        reach = self.side + 2 * math.ceil(_MARGIN * scale)
        rows, columns = (math.ceil((length - 1) * scale) + reach for length in self.tile)
        return min(rows, self.maps[1]), min(columns, self.maps[2])

    def covers(
        self, windows: Int[Array, "*#shape 2"], corners: Int[Array, "*shape 2"]
    ) -> Bool[Array, "*shape"]:
        """Whether a tile's window holds a patch's part of the map. Both are (x, y) corners."""
        start, end = (jnp.clip(corners + d, 0, np.array(self.maps[:0:-1])) for d in (0, self.side))
        inside = (start >= windows) & (end <= windows + np.array(self.window[::-1]))
        return inside.all(-1) | (start == end).any(-1)

    def group(self, corners: Corners, wanted: Pixels) -> tuple[Groups, Groups]:
        """Tiles for as many `wanted` pixels as they suit, and a group of one for each other."""
        tiles = self._tiles(corners, wanted)
        left = wanted.at[tiles.members].set(False, mode="drop")
        window = min(self.side, self.maps[1]), min(self.side, self.maps[2])
        members = jnp.arange(len(corners))[:, None]
        return tiles, self._choose(left, members, self._place(members, corners, window), window)

    def _tiles(self, corners: Corners, wanted: Pixels) -> Groups:
        (rows, columns), width = self.tile, self.size[1]
        top, bottom = np.array([band[[0, -1]] for band in self.bands]).T[..., None, None, None]
        y = top + jnp.arange(rows)[:, None]
        x = jnp.arange(0, width, columns)[:, None, None] + jnp.arange(columns)
        members = jnp.minimum(y, bottom) * width + jnp.minimum(x, width - 1)
        members = members.reshape(-1, rows * columns)
        real = ((y <= bottom) & (x < width)).reshape(members.shape)

        # At a motion boundary the median follows one side, where a mean would serve neither.
        places = 0.5**self.level * pixel_grid(*self.size).reshape(-1, 2)
        shifts = jnp.where(wanted[:, None], corners - places, jnp.nan)[members[:, ::7]]
        middle = jnp.nanquantile(shifts, 0.5, axis=1, method="lower") + places[members].mean(axis=1)
        first = jnp.nan_to_num(middle) + (self.side - np.array(self.window[::-1])) / 2
        origins = self._place(members, jnp.round(first).astype(jnp.int32), self.window)

        served = real & self.covers(origins[:, None, :0:-1], corners[members])
        useful = (served & wanted[members]).sum(axis=1) >= _WORTH_A_TILE
        return self._choose(useful, jnp.where(served, members, len(corners)), origins, self.window)

    def _place(
        self,
        members: Int[Array, "groups members"],
        corners: Int[Array, "groups 2"],
        window: tuple[int, int],
    ) -> Int[Array, "groups 3"]:
        """Origins, moved inside the map. What lies outside is zero, so no window has to hold it."""
        strips = members[:, 0] // self.size[1] * self.maps[0] // self.size[0]
        inside = corners[:, ::-1].clip(0, np.subtract(self.maps[1:], window))
        return jnp.column_stack([strips, inside]).astype(jnp.int32)

    def _choose(
        self,
        chosen: Bool[Array, " groups"],
        members: Int[Array, "groups members"],
        origins: Int[Array, "groups 3"],
        window: tuple[int, int],
    ) -> Groups:
        (order,) = jnp.nonzero(chosen, size=len(chosen), fill_value=len(chosen))
        members = members.at[order].get(mode="fill", fill_value=math.prod(self.size))
        return Groups(members, origins.at[order].get(mode="clip"), _most(chosen.sum()), window)


@jax.custom_batching.custom_vmap
def _most(count: Int[Array, ""]) -> Int[Array, ""]:
    """Under `vmap`, the batch's largest. A loop with a batched bound copies its state each turn."""
    return count


_most.def_vmap(lambda _, __, counts: (_most(counts.max()), False))
