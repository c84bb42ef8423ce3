"""SLIC superpixels (Achanta et al., 2012), with a fixed number of iterations."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .grid import middles
from .images import Planes


class Superpixels(NamedTuple):
    """Each pixel's flat label, and each label's mean colour, x and y, on the starting grid."""

    labels: Int[Array, "height width"]
    centres: Float[Array, "5 rows columns"]


def superpixels(lab: Planes, size: int, compactness: float, iterations: int = 4) -> Superpixels:
    """`compactness` is the colour difference that counts as much as `size` pixels of distance."""
    _, height, width = lab.shape
    y, x = jnp.indices((height, width), jnp.float32)
    features = jnp.concatenate([lab, x[None], y[None]])
    centres = features[:, middles(height, size)][:, :, middles(width, size)]
    _, rows, columns = centres.shape
    weights = jnp.array([1, 1, 1, compactness / size, compactness / size])[:, None, None]

    def assign(centres: Array) -> Array:
        def consider(best: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
            row = (jnp.arange(height) // size + step[0]).clip(0, rows - 1)
            column = (jnp.arange(width) // size + step[1]).clip(0, columns - 1)
            distance = sum(jnp.square(weights * (features - centres[:, :, column][:, row])))
            labels = jnp.where(distance < best[1], row[:, None] * columns + column, best[0])
            return (labels, jnp.minimum(distance, best[1])), None

        start = jnp.zeros_like(lab[0], jnp.int32), jnp.full_like(lab[0], jnp.inf)
        return lax.scan(consider, start, np.array(list(np.ndindex(3, 3))) - 1)[0][0]

    def improve(_: Array, centres: Array) -> Array:
        values = jnp.concatenate([features, jnp.ones_like(lab[:1])]).reshape(6, -1).T
        sums = jax.ops.segment_sum(values, assign(centres).ravel(), rows * columns).T.reshape(
            6, rows, columns
        )
        return jnp.where(sums[5] > 0, sums[:5] / sums[5].clip(1), centres)

    if iterations:
        centres = lax.fori_loop(0, iterations, improve, centres)
    return Superpixels(assign(centres), centres)
