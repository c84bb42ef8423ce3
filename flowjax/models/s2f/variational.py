"""Variational refinement at one scale, with EpicFlow's energy (Revaud et al., CVPR 2015)."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from ... import ops
from ...ops.frames import Frames
from .images import Planes, smooth
from .inputs import checked

Plane = Float[Array, "height width"]

_DATA_WEIGHT = 0.4
_RAMP = 0.3  # The steepest slope, in pixels per pixel, that counts as a surface's own.
# Smoothness fades across jumps of more pixels than this, or small objects would shrink.
_BREAK = 4.0
_SWEEPS = 20
_RELAXATION = 1.9
_Y, _X = -2, -1


def _moved(x: Array, axis: int, *steps: int, mode: str = "edge") -> list[Array]:
    """The values that lie so many steps along an axis. Static slices fuse with what uses them."""
    reach, axis = max(map(abs, steps)), axis % x.ndim
    padded = jnp.pad(x, [(reach, reach) if a == axis else (0, 0) for a in range(x.ndim)], mode)
    return [lax.slice_in_dim(padded, reach + s, reach + s + x.shape[axis], 1, axis) for s in steps]


def _derivative(x: Array, axis: int) -> Array:
    far_before, before, after, far_after = _moved(x, axis, -2, -1, 1, 2)
    return (far_before - far_after + 8 * (after - before)) / 12


def _data_terms(first: Planes, warped: Planes, weight: Plane) -> list[Plane]:
    """The normal equations of gradient constancy, robustly weighted: a11, a12, a22, b1, b2."""
    both = jnp.stack([(first + warped) / 2, warped - first])
    (x, xt), (y, yt) = _derivative(both, _X), _derivative(both, _Y)
    xx, xy, yy = _derivative(x, _X), _derivative(x, _Y), _derivative(y, _Y)
    across, down = 1 / (xx * xx + xy * xy + 0.01), 1 / (yy * yy + xy * xy + 0.01)
    robust = weight * lax.rsqrt(sum(across * xt * xt + down * yt * yt) + 1e-6)
    terms = (
        across * xx * xx + down * xy * xy,
        across * xx * xy + down * xy * yy,
        across * xy * xy + down * yy * yy,
        -across * xx * xt - down * xy * yt,
        -across * xy * xt - down * yy * yt,
    )
    return [robust * sum(term) for term in terms]


def _steps(flow: Planes) -> Float[Array, "2 2 height width"]:
    """The change of flow to the next pixel along x, and along y."""
    return jnp.stack([_moved(flow, axis, 1)[0] - flow for axis in (_X, _Y)])


def _smoothness_terms(steps: Array, stiffness: Plane) -> tuple[list[Plane], Planes]:
    """The weights of the links to the left, right, upper and lower pixel, and their summed pull."""
    squares = jnp.square(steps[:, 0]) + jnp.square(steps[:, 1])
    robust = stiffness * lax.rsqrt(squares[0] + squares[1] + 1e-6)
    links, pull = [], jnp.zeros_like(steps[0])
    for number, axis in enumerate((_X, _Y)):
        exists = _moved(jnp.ones_like(robust), axis, 1, mode="constant")[0]
        weight = exists * robust / (1 + squares[number] / _BREAK**2)
        links += _moved(weight, axis, -1, 0, mode="constant")
        pull += jnp.subtract(*_moved(weight * steps[number], axis, 0, -1, mode="constant"))
    return links, pull


def _relax(data: list[Plane], links: list[Plane], pull: Planes) -> Planes:
    """The change of flow that solves the linear system, by red-black over-relaxation."""

    def neighbours(x: Planes) -> list[Planes]:
        padded = jnp.pad(x, [(0, 0), (1, 1), (1, 1)])
        return [
            padded[:, 1:-1, :-2],
            padded[:, 1:-1, 2:],
            padded[:, :-2, 1:-1],
            padded[:, 2:, 1:-1],
        ]

    total = sum(links) + 1e-6
    a11, a12, a22 = data[0] + total, data[1], data[2] + total
    constant = jnp.stack(data[3:]) + pull
    determinant = jnp.maximum(a11 * a22 - a12 * a12, total * total)
    same, cross = jnp.stack([a22, a11]) / determinant, -a12 / determinant
    y, x = jnp.indices(a11.shape)

    def half_sweep(number: Array, change: Planes) -> Planes:
        side = constant + sum(map(jnp.multiply, links, neighbours(change)))
        solved = same * side + cross * side[::-1]
        return jnp.where((x + y + number) & 1, change, change + _RELAXATION * (solved - change))

    return lax.fori_loop(0, 2 * _SWEEPS, half_sweep, jnp.zeros_like(pull))


def refine(
    frame1: Frames,
    frame2: Frames,
    flow: Float[ArrayLike, "height width 2"],
    visible: Bool[ArrayLike, "height width"] | None = None,
    *,
    iterations: int = 5,
) -> Float[Array, "height width 2"]:
    """Sharpens flow that is right to within a pixel or two, such as a network's.

    Pixels that are not `visible` in frame 2 only follow their neighbours.
    """
    return _refine(*checked([frame1, frame2], flow, visible), iterations)


@jax.jit
def _refine(
    frames: Array, flow: Array, visible: Array, iterations: int
) -> Float[Array, "height width 2"]:
    height, width = visible.shape
    planes = smooth(255 * jnp.moveaxis(frames, -1, 1).reshape(6, height, width), 1)
    first, second = planes[:3], jnp.moveaxis(planes[3:], 0, -1)
    grey = (0.299 * first[0] + 0.587 * first[1] + 0.114 * first[2]) / 255
    stiffness = jnp.exp(-5 * jnp.hypot(_derivative(grey, _X), _derivative(grey, _Y)))
    # Smoothness would flatten a road wherever it has no texture, so gentle slopes are kept free.
    flow = jnp.moveaxis(flow, -1, 0)
    steps = _steps(flow).reshape(4, height, width)
    ramps = smooth(steps.clip(-_RAMP, _RAMP), 5).reshape(2, 2, height, width)

    def linearise_and_solve(_: Array, flow: Planes) -> Planes:
        x, y = jnp.indices((height, width))[::-1] + flow
        inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
        warped = jnp.moveaxis(ops.sample(second, jnp.stack([x, y], axis=-1), "edge"), -1, 0)
        data = _data_terms(first, warped, _DATA_WEIGHT * (inside & visible))
        return flow + _relax(data, *_smoothness_terms(_steps(flow) - ramps, stiffness))

    refined = lax.fori_loop(0, iterations, linearise_and_solve, flow)
    return jnp.moveaxis(refined, 0, -1)
