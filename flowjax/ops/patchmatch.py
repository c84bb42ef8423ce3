"""DIP's correlations: scores of the flow's neighbours, without a volume. Per image."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .convolution import EXACT
from .grid import pixel_grid
from .warping import sample

Features = Float[Array, "height width channels"]
Flow = Float[Array, "height width 2"]
Scores = Float[Array, "height width scores"]

# As (x, y): the pixel itself, its four diagonal neighbours, and then the other four.
NEIGHBOURS = ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1), (0, -1), (-1, 0), (1, 0), (0, 1))
_TILE = 8


def _shifted(
    x: Float[Array, "height width n"], neighbours: int
) -> Float[Array, "height width k n"]:
    """Each pixel's own value and its neighbours', with the edge repeated."""
    height, width, _ = x.shape
    padded = jnp.pad(x, [(1, 1), (1, 1), (0, 0)], mode="edge")
    copies = (
        padded[1 + dy :, 1 + dx :][:height, :width] for dx, dy in NEIGHBOURS[: neighbours + 1]
    )
    return jnp.stack(list(copies), axis=2)


def stack_neighbours(
    features2: Features, neighbours: int = 4, *, mixed: bool = True
) -> Float[Array, "height width groups candidates depth"]:
    """Frame 2's features and their shifted copies, laid out for `inverse_propagation`.

    The published code builds the stack as (candidate, channel), and reads it as (channel / 2, 2,
    candidate). So each score is `mixed` from all candidates, and its weights depend on that.
    """
    stack = _shifted(features2, neighbours)
    if not mixed:
        return stack[:, :, None]
    return jnp.moveaxis(stack.reshape(*stack.shape[:2], -1, 2, neighbours + 1), 2, -1)


def inverse_propagation(
    features1: Features, stack: Float[Array, "height width groups candidates depth"], flow: Flow
) -> Scores:
    """Warps the whole stack by each pixel's own flow, in place of a warp for each neighbour's."""
    height, width, groups, _, depth = stack.shape
    warped = sample(stack.reshape(height, width, -1), pixel_grid(height, width) + flow, "edge")
    grouped = features1.reshape(height, width, depth, groups)
    scores = jnp.einsum("yxgsc,yxcg->yxgs", warped.reshape(stack.shape), grouped, precision=EXACT)
    return scores.reshape(height, width, -1) / depth


def forward_propagation(
    features1: Features, features2: Features, flow: Flow, neighbours: int = 4
) -> Scores:
    """PatchMatch's own form: how well each neighbour's flow suits this pixel."""
    targets = pixel_grid(*flow.shape[:2])[:, :, None] + _shifted(flow, neighbours)
    warped = sample(features2, targets, "edge")
    return jnp.einsum("yxsc,yxc->yxs", warped, features1, precision=EXACT) / features1.shape[-1]


def local_search(features1: Features, features2: Features, flow: Flow, radius: int = 2) -> Scores:
    """Scores in a window of the warped frame 2, with x as the slow index and the edge repeated.

    Each tile of pixels meets all its windows in one matrix product, which reads far less.
    """
    height, width, channels = features1.shape
    down, across = -(-height // _TILE), -(-width // _TILE)

    def tiles(margin: int) -> Int[Array, "tiles cells"]:
        steps = jnp.arange(-margin, _TILE + margin)
        y = (_TILE * jnp.arange(down)[:, None] + steps).clip(0, height - 1)
        x = (_TILE * jnp.arange(across)[:, None] + steps).clip(0, width - 1)
        return (y[:, None, :, None] * width + x[:, None]).reshape(down * across, -1)

    targets = (pixel_grid(height, width) + flow).reshape(-1, 2)
    windows = sample(features2, targets[tiles(radius)], "edge")
    own = features1.reshape(-1, channels).at[tiles(0)].get(mode="promise_in_bounds")
    products = jnp.einsum("twc,tpc->twp", windows, own, precision=EXACT)

    y, x, dx, dy = np.indices((_TILE, _TILE, 2 * radius + 1, 2 * radius + 1))
    wanted = ((y + dy) * (_TILE + 2 * radius) + x + dx) * _TILE**2 + y * _TILE + x
    scores = products.reshape(down, across, -1)[..., wanted] / channels
    return scores.swapaxes(1, 2).reshape(down * _TILE, across * _TILE, -1)[:height, :width]
