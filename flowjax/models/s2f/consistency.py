"""Which matches to believe."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .grid import STEP, Vectors, grid_points
from .images import smooth, window
from .matching import Field
from .settings import Settings

_MIN_SHARPNESS = 0.04  # With a rival closer in cost, a patch is flat or a straight edge.
_LEAST_SUPPORT = 3
_CALM = 0.7  # The share of the grid points within about 50 px.


def round_trip(forward: Vectors, backward: Vectors) -> Float[Array, "rows columns"]:
    """How far each vector is from coming home, by the best of four grid points at its end."""
    _, rows, columns = forward.shape
    x, y = (grid_points(STEP * rows, STEP * columns) + forward - STEP // 2) // STEP
    down, right = jnp.indices((2, 2)).reshape(2, 4, 1, 1)
    back = backward[:, (y + down).clip(0, rows - 1), (x + right).clip(0, columns - 1)]
    return jnp.hypot(*(forward[:, None] + back)).min(axis=0)


def _support(vectors: Vectors, valid: Bool[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """How many of the 5x5 matches around each are valid and move like it."""
    u, v, counts = window(jnp.concatenate([vectors, valid[None]]), 2).swapaxes(0, 1)
    alike = jnp.hypot(u - vectors[0], v - vectors[1]) <= 2 + 0.03 * jnp.hypot(*vectors)
    return (alike * counts).sum(axis=0, dtype=jnp.float32)


def accept(
    forward: Field, backward: Vectors, explained: Bool[Array, "rows columns"], settings: Settings
) -> Bool[Array, "rows columns"]:
    """The matches that are cheap, sharp and confirmed backwards, and are not alone.

    A few together count as a small object only in a hole amid `explained` or accepted points.
    Where much has failed, as on a fence, they are more likely look-alikes.
    """
    passed = (
        (forward.costs < settings.max_residual)
        & (forward.rivals >= forward.costs + _MIN_SHARPNESS)
        & (round_trip(forward.vectors, backward) <= settings.max_round_trip)
    )
    distinct = passed & (forward.rivals >= settings.min_distinction * forward.costs)
    in_a_region = passed & (_support(forward.vectors, passed) >= settings.min_support)
    calm = smooth((explained | in_a_region)[None].astype(jnp.float32), 4)[0] > _CALM
    return in_a_region | (
        calm & ~explained & distinct & (_support(forward.vectors, distinct) >= _LEAST_SUPPORT)
    )
