"""Moving images along flow. Leading batch axes broadcast, and integer images become float32."""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from ..errors import FlowjaxError, unknown_name
from .grid import pixel_grid

Border = Literal["zeros", "edge"]
Image = Shaped[ArrayLike, "*batch height width channels"]
Flow = Float[ArrayLike, "*batch height width 2"]


def _neighbours(
    points: Float[Array, "*shape 2"], height: int, width: int
) -> Iterator[tuple[Int[Array, "*shape"], Float[Array, "*shape 1"]]]:
    """The flat index and bilinear weight of each point's four pixels. Outside, the weight is 0."""
    corner = jnp.floor(points)
    right, down = jnp.moveaxis(points - corner, -1, 0)
    left, top = jnp.moveaxis(corner.clip(-2, max(height, width)).astype(jnp.int32), -1, 0)
    for y, row_weight in ((top, 1 - down), (top + 1, down)):
        for x, column_weight in ((left, 1 - right), (left + 1, right)):
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            index = y.clip(0, height - 1) * width + x.clip(0, width - 1)
            yield index, jnp.where(inside, row_weight * column_weight, 0)[..., None]


def _as_float(image: ArrayLike) -> Array:
    image = jnp.asarray(image)
    return image if jnp.issubdtype(image.dtype, jnp.floating) else image.astype(jnp.float32)


def sample(
    image: Shaped[ArrayLike, "height width channels"],
    points: Float[Array, "*shape 2"],
    border: Border = "zeros",
) -> Float[Array, "*shape channels"]:
    """Bilinear samples of one image at (x, y) points. Beyond it lie "zeros", or its "edge"."""
    if border not in get_args(Border):
        raise unknown_name("border", border, get_args(Border))
    image = _as_float(image)
    height, width, channels = image.shape
    if border == "edge":
        points = jnp.clip(points, 0, jnp.array([width - 1, height - 1]))
    pixels = image.reshape(-1, channels)
    terms = (
        weight * pixels.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for index, weight in _neighbours(points, height, width)
    )
    return functools.reduce(jnp.add, terms).astype(image.dtype)


def _per_image(function: Callable[..., Array], flow: Flow, *images: Image) -> Array:
    """`function(targets, *images)` over any batch axes, where the targets are pixels plus flow."""
    flow, arrays = jnp.asarray(flow, jnp.float32), [_as_float(image) for image in images]
    if flow.ndim < 3 or flow.shape[-1] != 2:
        raise FlowjaxError(f"Expected flow as (..., height, width, 2), but got {flow.shape}.")
    height, width, _ = flow.shape[-3:]
    for image in arrays:
        if image.shape[-3:-1] != (height, width):
            raise FlowjaxError(
                f"Expected an array of (..., {height}, {width}, channels) to go with the flow, "
                f"but got {image.shape}."
            )
    signature = ",".join(f"(h,w,c{n})" for n in range(1 + len(arrays))) + "->(h,w,c1)"
    return jnp.vectorize(function, signature=signature)(pixel_grid(height, width) + flow, *arrays)


@functools.partial(jax.jit, static_argnames="border")
def warp(
    image: Image, flow: Flow, border: Border = "zeros"
) -> Float[Array, "*batch height width channels"]:
    """Reads `image` where `flow` points: `warp(frame2, flow)` looks like frame 1."""
    return _per_image(lambda targets, image: sample(image, targets, border), flow, image)


@functools.partial(jax.jit, static_argnames="normalise")
def splat(
    image: Image,
    flow: Flow,
    weights: Float[ArrayLike, "*batch height width"] | None = None,
    *,
    normalise: bool = True,
) -> Float[Array, "*batch height width channels"]:
    """Carries each pixel to where `flow` points: `splat(frame1, flow)` looks like frame 2.

    A pixel gets the mean of what lands on it or, without `normalise`, the sum; holes are zero.
    `weights` let some pixels count for more, such as the nearer ones.
    """

    def scatter(targets: Array, image: Array, weights: Array) -> Array:
        height, width, channels = image.shape
        values = jnp.concatenate([image * weights, weights], axis=-1)
        sums = jnp.zeros_like(values, jnp.float32, (height * width, channels + 1))
        for index, share in _neighbours(targets, height, width):
            sums = sums.at[index].add(jnp.where(jnp.isnan(share), 0, share) * values)
        total, weight = sums[:, :-1], sums[:, -1:]
        result = total / jnp.where(weight > 0, weight, 1) if normalise else total
        return result.reshape(image.shape).astype(image.dtype)

    weights = jnp.ones(jnp.shape(flow)[:-1]) if weights is None else jnp.asarray(weights)
    return _per_image(scatter, flow, image, weights[..., None])


def compose(first: Flow, second: Flow) -> Float[Array, "*batch height width 2"]:
    """Flow from frame 1 to frame 3, given that from 1 to 2 and from 2 to 3.

    A pixel that has left frame 2 carries on like the nearest one inside it.
    """
    return first + warp(second, first, "edge")


@jax.jit
def occlusion(
    forward: Flow, backward: Flow, *, relative: float = 0.01, absolute: float = 0.5
) -> Bool[Array, "*batch height width"]:
    """The pixels of frame 1 that leave the frame, or that `backward` does not bring home.

    The squared miss may be `absolute` plus `relative` times the two vectors' squared lengths: the
    test and the values of Sundaram, Brox and Keutzer, ECCV 2010.
    """
    back = warp(backward, forward, "edge")
    miss, lengths = jnp.square(forward + back).sum(-1), (forward**2 + back**2).sum(-1)
    height, width, _ = back.shape[-3:]
    targets = pixel_grid(height, width) + forward
    inside = ((targets >= -0.5) & (targets <= jnp.array([width, height]) - 0.5)).all(-1)
    return ~(inside & (miss <= absolute + relative * lengths))
