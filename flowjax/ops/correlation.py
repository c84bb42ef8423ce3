"""All-pairs correlation of two feature maps, and its lookup. Per image: `vmap` over a batch."""

import functools
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from ..errors import unknown_name
from .convolution import EXACT
from .pyramid import mean_pyramid
from .strips import even_strips, strip_of_rows
from .tiled import KeptScores, Targets, tiled_patches
from .tiling import Tiling
from .types import FeatureMap
from .windows import Corners, Maps, Patches, blend_patches, cut_patches, patch_corners

CorrelationForm = Literal["auto", "dense", "tiled"]
Kept = list[KeptScores]

# The largest feature map, in cells, that "auto" keeps dense. On a CPU the tiled form is faster
# beyond it; on an accelerator it bounds a pair's float32 volume at 1.4 GB.
_AUTO_DENSE_CELLS = {"cpu": 2**13, "other": 2**14}
# A coarse level this small costs less to keep whole than to multiply again in every iteration.
SMALL_LEVEL_CELLS = 2**10


class CorrelationPyramid(struct.PyTreeNode):
    """The scores of frame 1's pixels against frame 2 at every level, or what they are made from.

    Attributes:
        levels: the dense levels, which are the coarsest: a map of scores for each pixel. With
            several strips, pixels are in the order of `even_strips`.
        sources, tiled: frame 1's features, and frame 2's at each finer level.
        row_weights: the weight of each strip of frame 1 against each row of the finest tiled level.
    """

    levels: tuple[Float[Array, "*batch pixels _height _width"], ...]
    strips: int = struct.field(pytree_node=False)
    sources: Float[Array, "*batch _pixels channels"] | None = None
    tiled: tuple[Targets, ...] = ()
    row_weights: Float[Array, "*batch strips height"] | None = None


def check_form(form: str) -> None:
    if form not in get_args(CorrelationForm):
        raise unknown_name("correlation", str(form), get_args(CorrelationForm))


def choose_form(form: CorrelationForm, height: int, width: int) -> Literal["dense", "tiled"]:
    """What `form` means for feature maps of this size on JAX's default device."""
    check_form(form)
    if form != "auto":
        return form
    limit = _AUTO_DENSE_CELLS.get(jax.default_backend(), _AUTO_DENSE_CELLS["other"])
    return "dense" if height * width <= limit else "tiled"


def correlate(
    features1: Float[Array, "height width channels"],
    features2: Float[Array, "height width channels"],
    weights: Float[Array, "strips strips"] | None = None,
    *,
    levels: int = 4,
    form: CorrelationForm = "dense",
) -> CorrelationPyramid:
    """Dot products of all pixel pairs over the root of the channel count, pooled over frame 2.

    `weights[i, j]`, from `strip_weights`, scales the scores between strip i of frame 1 and strip j
    of frame 2. The "dense" form stores them all; the "tiled" one leaves them to `lookup`, which
    gives the same values from memory linear in the pixels.
    """
    height, width, channels = features1.shape
    # Scaling and pooling are linear, so they apply to the features and not the far larger volume.
    sources, finest = features1[None], features2[None] * channels**-0.5
    targets, row_weights = finest, None
    if weights is not None:
        # Weights come before pooling, since coarse cells straddle strips: a pyramid per strip.
        sources = features1[even_strips(height, len(weights))[0]]
        row_weights = weights[:, strip_of_rows(height, len(weights))]
        targets = finest * row_weights[..., None, None]
    maps = [level.astype(sources.dtype) for level in mean_pyramid(targets, levels)]

    tiled = []
    if choose_form(form, height, width) == "tiled":
        # No cell of the finest level straddles strips, so there one map serves them all.
        tiled = [finest, *(m for m in maps[1:] if m.shape[1] * m.shape[2] > SMALL_LEVEL_CELLS)]
    pixels = sources.size // channels
    volumes = (
        jnp.einsum("syxc,svuc->syxvu", sources, m, precision=EXACT) for m in maps[len(tiled) :]
    )
    dense = CorrelationPyramid(
        tuple(v.reshape(pixels, *v.shape[3:]) for v in volumes), len(sources)
    )
    if not tiled:
        return dense
    flat = features1.reshape(-1, channels)
    return dense.replace(sources=flat, tiled=tuple(tiled), row_weights=row_weights)


def lookup(
    pyramid: CorrelationPyramid, targets: Float[Array, "height width 2"], *, radius: int
) -> Float[Array, "height width channels"]:
    """Each pixel's scores in a window around its (x, y) target in frame 2, at every level.

    With n = 2 radius + 1, the channel is level n² + (dx + radius) n + (dy + radius).
    """
    return _lookup(pyramid, targets, None, radius)[0]


class BatchLookup(struct.PyTreeNode):
    """`lookup` in the correlation of two batches, as a function of the targets."""

    pyramids: CorrelationPyramid
    radius: int = struct.field(pytree_node=False)

    @classmethod
    def of(
        cls,
        features1: FeatureMap,
        features2: FeatureMap,
        weights: Float[Array, "strips strips"] | None = None,
        *,
        radius: int,
        form: CorrelationForm = "auto",
    ) -> "BatchLookup":
        correlate_one = functools.partial(correlate, weights=weights, form=form)
        return cls(jax.vmap(correlate_one)(features1, features2), radius)

    def __call__(self, targets: Float[Array, "batch height width 2"]) -> FeatureMap:
        return self.reusing(None, targets)[0]

    def nothing_kept(self) -> Kept:
        """What `reusing` starts from, in the shapes that it returns."""
        return jax.vmap(functools.partial(_nothing_kept, radius=self.radius))(self.pyramids)

    def reusing(
        self, kept: Kept | None, targets: Float[Array, "batch height width 2"]
    ) -> tuple[FeatureMap, Kept]:
        """The same scores, and products that spare the next call most of the tiled form's work."""
        return jax.vmap(functools.partial(_lookup, radius=self.radius))(
            self.pyramids, targets, kept
        )


def _tiling(pyramid: CorrelationPyramid, level: int, radius: int) -> Tiling:
    size = pyramid.tiled[0].shape[1:3]
    return Tiling(size, pyramid.tiled[level].shape[:3], level, 2 * radius + 2)


def _nothing_kept(pyramid: CorrelationPyramid, radius: int) -> Kept:
    return [KeptScores.empty(_tiling(pyramid, i, radius), m) for i, m in enumerate(pyramid.tiled)]


@functools.partial(jax.jit, static_argnames="radius")
def _lookup(
    pyramid: CorrelationPyramid,
    targets: Float[Array, "height width 2"],
    kept: Kept | None,
    radius: int,
) -> tuple[Float[Array, "height width channels"], Kept]:
    height, width, _ = targets.shape
    side, fine = 2 * radius + 2, len(pyramid.tiled)
    centres = targets.reshape(-1, 1, 2) * 0.5 ** jnp.arange(fine + len(pyramid.levels))[:, None]
    corners = patch_corners(centres, radius)

    patches, kept = [], list(kept or _nothing_kept(pyramid, radius))
    for level, maps in enumerate(pyramid.tiled):
        assert pyramid.sources is not None
        tiling = _tiling(pyramid, level, radius)
        cut, kept[level] = tiled_patches(
            tiling, pyramid.sources, maps, corners[:, level], kept[level]
        )
        patches.append(cut)
    if pyramid.row_weights is not None:
        strips = jnp.repeat(strip_of_rows(height, pyramid.strips), width)[:, None]
        rows = jnp.clip(corners[:, 0, 1:] + jnp.arange(side), 0, height - 1)
        patches[0] *= pyramid.row_weights[strips, rows][:, None].astype(patches[0].dtype)
    for level, maps in enumerate(pyramid.levels, fine):
        patches.append(_dense_patches(maps, pyramid.strips, height, corners[:, level], side))
    return blend_patches(patches, centres).reshape(height, width, -1), kept


def _dense_patches(maps: Maps, strips: int, height: int, corners: Corners, side: int) -> Patches:
    if strips == 1:
        return cut_patches(maps, corners, side)
    rows, slots = even_strips(height, strips)
    patches = cut_patches(maps, corners.reshape(height, -1, 2)[rows].reshape(-1, 2), side)
    return patches.reshape(rows.size, -1, side, side)[slots].reshape(-1, side, side)
