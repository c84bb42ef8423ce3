"""Patches of a correlation volume that is never built: exact, in memory linear in the pixels.

Neighbouring pixels look at nearly the same place. So a tile of frame 1's features is multiplied by
one window of frame 2's, and each pixel's patch is cut from that product. The product is kept, and
serves later lookups until the flow leaves it. Pixels that no tile suits are multiplied one by one.
Every product has a static shape; only the number of chunks of them depends on the flow.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from .convolution import EXACT
from .tiling import Groups, Tiling
from .windows import Corners, Maps, Patches, cut_patches

# Feature vectors that one chunk gathers. A CPU wants them in its cache; accelerators want work.
_CHUNK = {"cpu": 2**12, "other": 2**18}
_NOWHERE = -(2**24)

Sources = Float[Array, "pixels channels"]
Targets = Float[Array, "maps _height _width channels"]
Result = TypeVar("Result")


class KeptScores(NamedTuple):
    """Each pixel's scores in one window of frame 2, and that window's (x, y) corner."""

    scores: Maps
    corners: Corners

    @classmethod
    def empty(cls, tiling: Tiling, like: Float[Array, "..."]) -> "KeptScores":
        scores = jnp.zeros_like(like, shape=(math.prod(tiling.size), *tiling.window))
        return cls(scores, jnp.full_like(like, _NOWHERE, jnp.int32, (len(scores), 2)))


class _Chunk(NamedTuple):
    """Some groups' pixels and windows. `corners` is the (x, y) of each pixel's window."""

    members: Int[Array, " members"]
    corners: Int[Array, "members 2"]
    origins: Int[Array, "groups 3"]
    sources: Float[Array, "members channels"]
    windows: Float[Array, "groups rows columns channels"]

    def scores(self) -> Maps:
        groups, rows, columns, channels = self.windows.shape
        cells, sources = (x.reshape(groups, -1, channels) for x in (self.windows, self.sources))
        # With the longer side first, XLA's CPU product runs on several threads.
        products = jnp.einsum("gwc,gmc->gwm", cells, sources, precision=EXACT)
        return products.swapaxes(1, 2).reshape(-1, rows, columns)

    def patches(self, corners: Corners, side: int) -> Patches:
        own = corners.at[self.members].get(mode="clip")
        return cut_patches(self.scores(), own - self.corners, side)


def tiled_patches(
    tiling: Tiling, sources: Sources, targets: Targets, corners: Corners, kept: KeptScores
) -> tuple[Patches, KeptScores]:
    """`cut_patches` of the products of each pixel's features with its own strip's `targets`.

    `kept` is empty, or comes from an earlier call on the same features. Gradients are reverse-mode.
    """
    # Under shard_map, a custom gradient needs all inputs to vary over the same devices.
    zero = sum(jnp.zeros_like(x, sources.dtype, ()) for x in (sources, targets, corners))
    kept = jax.tree.map(lambda x: x + jnp.zeros_like(zero, x.dtype), kept)
    patches, kept = _patches(tiling, sources + zero, targets + zero, corners, kept)
    return patches, lax.stop_gradient(kept)


def _fold_chunks(
    visit: Callable[[Result, _Chunk], Result],
    result: Result,
    groups: Groups,
    sources: Sources,
    targets: Targets,
) -> Result:
    budget = _CHUNK.get(jax.default_backend(), _CHUNK["other"]) // math.prod(groups.window)
    size = min(max(budget, 1), len(groups.members))
    spare = [(0, -len(groups.members) % size), (0, 0)]
    all_origins = jnp.pad(groups.origins, spare).reshape(-1, size, 3)
    all_members = jnp.pad(groups.members, spare, constant_values=len(sources))
    all_members = all_members.reshape(len(all_origins), -1)

    def step(number: Int[Array, ""], result: Result) -> Result:
        members, origins = all_members[number], all_origins[number]
        windows = lax.gather(
            targets,
            origins,
            lax.GatherDimensionNumbers((1, 2, 3), (0,), (0, 1, 2)),
            (1, *groups.window, targets.shape[3]),
            mode="promise_in_bounds",
        )
        corners = origins[:, :0:-1].repeat(groups.members.shape[1], axis=0)
        own = sources.at[members].get(mode="clip")
        return visit(result, _Chunk(members, corners, origins, own, windows))

    return lax.fori_loop(0, -(-groups.count // size), step, result)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _patches(
    tiling: Tiling, sources: Sources, targets: Targets, corners: Corners, kept: KeptScores
) -> tuple[Patches, KeptScores]:
    def keep(kept: KeptScores, chunk: _Chunk) -> KeptScores:
        new = KeptScores(chunk.scores(), chunk.corners)
        return jax.tree.map(lambda x, rows: x.at[chunk.members].set(rows, mode="drop"), kept, new)

    def write(patches: Patches, chunk: _Chunk) -> Patches:
        return patches.at[chunk.members].set(chunk.patches(corners, tiling.side), mode="drop")

    tiles, singles = tiling.group(corners, ~tiling.covers(kept.corners, corners))
    kept = _fold_chunks(keep, kept, tiles, sources, targets)
    patches = cut_patches(kept.scores, corners - kept.corners, tiling.side)
    return _fold_chunks(write, patches, singles, sources, targets), kept


def _forward(
    tiling: Tiling, sources: Sources, targets: Targets, corners: Corners, kept: KeptScores
) -> tuple[tuple[Patches, KeptScores], tuple[Sources, Targets, Corners]]:
    return _patches(tiling, sources, targets, corners, kept), (sources, targets, corners)


def _backward(
    tiling: Tiling, inputs: tuple[Sources, Targets, Corners], cotangents: tuple[Patches, KeptScores]
) -> tuple[Sources, Targets, None, None]:
    sources, targets, corners = inputs

    def add(sums: tuple[Sources, Targets], chunk: _Chunk) -> tuple[Sources, Targets]:
        def patches(sources: Array, windows: Array) -> Patches:
            return chunk._replace(sources=sources, windows=windows).patches(corners, tiling.side)

        _, pull_back = jax.vjp(patches, chunk.sources, chunk.windows)
        own = cotangents[0].at[chunk.members].get(mode="fill", fill_value=0)
        to_sources, to_windows = (part.astype(jnp.float32) for part in pull_back(own))
        places = lax.ScatterDimensionNumbers((1, 2, 3), (0,), (0, 1, 2))
        return (
            sums[0].at[chunk.members].add(to_sources, mode="drop"),
            lax.scatter_add(sums[1], chunk.origins, to_windows, places, mode="promise_in_bounds"),
        )

    sums = jnp.zeros_like(sources, jnp.float32), jnp.zeros_like(targets, jnp.float32)
    in_frame = ~tiling.covers(jnp.full(2, _NOWHERE), corners)
    for groups in tiling.group(corners, in_frame):
        sums = _fold_chunks(add, sums, groups, sources, targets)
    return sums[0].astype(sources.dtype), sums[1].astype(targets.dtype), None, None


_patches.defvjp(_forward, _backward)
