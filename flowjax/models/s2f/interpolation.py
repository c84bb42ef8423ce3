"""Dense flow from sparse matches: geodesic and locally affine, after EpicFlow.

Each region gets a robust affine fit of all regions' matches, which carries flow far into holes.
Each cell then moves its region's model to the median of the matches close by, which keeps detail.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from ...ops.convolution import EXACT
from ...ops.frames import Frames
from .grid import STEP, Matches, grid_points
from .guide import CELL_RADIUS, Guide, make_guide
from .images import to_lab, window
from .inputs import checked

# For u and for v: the value at some point, and the slopes along x and y.
Models = Float[Array, "2 3 *places"]
Pairs = Float[Array, "2 regions"]

_REGION_WEIGHT = 2.0  # In a cell's median, its region's model counts as so many close matches.
# The fit's steps: a mean, a median, and then slopes, with outliers counting for less and less. Each
# has a ridge on the slopes in px², the weight of the L1 norm, and 1 / (an outlier's distance)².
_PLAN = np.array([(1e9, 0, 0), *[(1e9, 1, 0)] * 3, (1, 1, 0.007), (1, 1, 0.03), *[(1, 1, 0.1)] * 3])


def _summarise(guide: Guide, matches: Matches, places: Array) -> tuple[Pairs, Pairs, Array]:
    """Each region's most common vector, where it was measured, and how many matches agree."""
    labels, valid = guide.region_of_cell.ravel(), matches.valid.ravel()
    values = jnp.concatenate([matches.vectors, places, jnp.ones_like(places[:1])]).reshape(5, -1).T

    def reweigh(weights: Array, _: None) -> tuple[Array, Array]:
        sums = jax.ops.segment_sum(weights[:, None] * values, labels, guide.centres.shape[1])
        means = sums[:, :4] / sums[:, 4:].clip(1e-9)
        misses = jnp.linalg.norm(values[:, :2] - means[labels, :2], axis=1)
        return valid / jnp.maximum(misses / 1.5, 1) ** 2, jnp.column_stack([means, sums[:, 4]])

    last = lax.scan(reweigh, valid.astype(jnp.float32), length=5)[1][-1].T
    return last[:2], last[2:4], last[4]


def _solve(sums: Float[Array, "12 regions"], at: Pairs, ridge: Array) -> Models:
    """Weighted least squares, from the sums of the terms that `_fit_regions` lists."""
    _, x, y, u, v, xx, xy, yy, xu, xv, yu, yv = sums / sums[0].clip(1e-30)
    xx, xy, yy = (xx - x * x).clip(0) + ridge, xy - x * y, (yy - y * y).clip(0) + ridge
    mean = jnp.stack([u, v])
    with_x, with_y = jnp.stack([xu, xv]) - x * mean, jnp.stack([yu, yv]) - y * mean
    determinant = jnp.maximum(xx * yy - xy * xy, ridge * (xx + yy - ridge))
    slope_x = (yy * with_x - xy * with_y) / determinant
    slope_y = (xx * with_y - xy * with_x) / determinant
    return jnp.stack([mean + slope_x * (at[0] - x) + slope_y * (at[1] - y), slope_x, slope_y], 1)


def _fit_regions(guide: Guide, vectors: Pairs, places: Pairs, counts: Array) -> Models:
    weights = guide.region_weights * jnp.sqrt(counts)
    weights /= weights.max(axis=1, keepdims=True).clip(1e-30)
    dx, dy = places[:, None] - guide.centres[:, :, None]
    middle = guide.centres.mean(axis=1, keepdims=True)  # Small coordinates round less.
    (x, y), (u, v) = places - middle, vectors
    terms = jnp.stack([x**0, x, y, u, v, x * x, x * y, y * y, x * u, x * v, y * u, y * v], axis=1)

    def refit(models: Models, step: Array) -> tuple[Models, None]:
        ridge, robust, strict = step
        du, dv = (m[0] + m[1] * dx + m[2] * dy for m in models[..., None])
        squares = jnp.square(du - u) + jnp.square(dv - v)
        trust = lax.rsqrt(1 + robust * squares) / (1 + strict * squares)
        sums = jnp.matmul(weights * trust, terms, precision=EXACT).T
        return _solve(sums, guide.centres - middle, ridge), None

    return lax.scan(
        refit, jnp.zeros_like(vectors, shape=(2, 3, len(counts))), jnp.asarray(_PLAN, jnp.float32)
    )[0]


def _fit_cells(guide: Guide, matches: Matches, offsets: Array, models: Models) -> Models:
    centred = matches.vectors - offsets[0] * models[:, 1] - offsets[1] * models[:, 2]
    around = window(jnp.concatenate([centred, matches.valid[None]]), CELL_RADIUS)
    dy, dx = STEP * (np.indices([2 * CELL_RADIUS + 1] * 2).reshape(2, -1, 1, 1, 1) - CELL_RADIUS)
    residuals = around[:, :2] - (models[:, 0] + dx * models[:, 1] + dy * models[:, 2])
    weights = guide.cell_weights * around[:, 2]

    def towards_median(_: Array, shift: Array) -> Array:
        def add(sums: Array, match: tuple[Array, Array]) -> tuple[Array, None]:
            pull = match[1] * lax.rsqrt(1 + sum(jnp.square(match[0] - shift)))
            return sums + pull * jnp.concatenate([match[0], jnp.ones_like(pull)[None]]), None

        # Its pull fades with distance, so that a small object's few matches can hold their own.
        prior = _REGION_WEIGHT / (1 + sum(jnp.square(shift)) / 64) ** 1.5
        sums = lax.scan(add, jnp.stack([0 * prior, 0 * prior, prior]), (residuals, weights))[0]
        return sums[:2] / sums[2]

    own = residuals[len(residuals) // 2] * matches.valid
    return models.at[:, 0].add(lax.fori_loop(0, 6, towards_median, own))


def interpolate_matches(
    guide: Guide, matches: Matches, offsets: Float[Array, "2 #rows #columns"] | None = None
) -> Float[Array, "height width 2"]:
    """`offsets` lead from the grid points to where the matches were measured."""
    height, width = guide.cell_of_pixel.shape
    points = grid_points(height, width).astype(jnp.float32)
    offsets = jnp.zeros((2, 1, 1)) if offsets is None else offsets
    vectors = jnp.where(matches.valid, matches.vectors, 0).astype(jnp.float32)
    matches = Matches(vectors, matches.valid)

    def inherit(models: Models, centres: Array, labels: Array, places: Array) -> Models:
        models, (dx, dy) = models[:, :, labels], places - centres[:, labels]
        return models.at[:, 0].add(models[:, 1] * dx + models[:, 2] * dy)

    models = _fit_regions(guide, *_summarise(guide, matches, points + offsets))
    models = inherit(models, guide.centres, guide.region_of_cell, points)
    models = _fit_cells(guide, matches, offsets, models).reshape(2, 3, -1)
    pixels = jnp.indices((height, width), jnp.float32)[::-1]
    flow = inherit(models, points.reshape(2, -1), guide.cell_of_pixel, pixels)[:, 0]
    return jnp.moveaxis(flow, 0, -1)


def interpolate(
    frame: Frames, flow: Float[ArrayLike, "height width 2"], valid: Bool[ArrayLike, "height width"]
) -> Float[Array, "height width 2"]:
    """Dense flow along the edges of `frame`, from the vectors that are `valid` and finite.

    Of each 4x4 pixels, only the valid one nearest the middle is used. Without any, flow is zero.
    """
    return _interpolate(*checked([frame], flow, valid))


@jax.jit
def _interpolate(frames: Array, flow: Array, valid: Array) -> Float[Array, "height width 2"]:
    height, width = valid.shape
    points = grid_points(height, width)
    steps = np.array(sorted(np.ndindex(STEP, STEP), key=lambda s: np.hypot(*np.subtract(s, 2))))
    x, y = points[:, None] // STEP * STEP + steps.T[..., None, None]
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    usable = (valid & jnp.isfinite(flow).all(axis=-1))[y, x]
    x, y = jnp.take_along_axis(jnp.stack([x, y]), usable.argmax(axis=0)[None, None], axis=1)[:, 0]
    matches = Matches(jnp.moveaxis(flow[y, x], -1, 0), usable.any(axis=0))
    return interpolate_matches(make_guide(to_lab(frames[0])), matches, jnp.stack([x, y]) - points)
