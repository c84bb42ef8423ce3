"""The one convention for frames: channels last, RGB, as uint8, uint16 or floats from 0 to 1."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from ..errors import FlowjaxError

Frames = Shaped[np.ndarray | Array, "..."]

_OVERSHOOT = 0.25  # Bicubic resizing and added noise leave the range by a little.


def check_frames(frames1: Frames, frames2: Frames) -> None:
    """Raises unless both are frames, or batches of frames, of one size.

    A frame is (height, width), or (height, width, channels) with 1, 3 or 4 channels. Values are
    checked on concrete arrays only: under `jit` there are none to look at.
    """
    _check_one("frame 1", frames1)
    _check_one("frame 2", frames2)
    size1, size2 = (f.shape[: max(2, f.ndim - 1)] for f in (frames1, frames2))
    if size1 != size2:
        sizes = " and ".join("x".join(map(str, size)) for size in (size1, size2))
        axes = "batch x height x width" if max(len(size1), len(size2)) > 2 else "height x width"
        raise FlowjaxError(f"The two frames differ in size: {sizes} ({axes}).")


def _check_one(name: str, frames: Frames) -> None:
    shape = frames.shape
    if frames.ndim not in (2, 3, 4) or frames.size == 0:
        raise FlowjaxError(f"Expected {name} as ([batch,] height, width, 3), but got {shape}.")
    if frames.ndim > 2 and shape[-1] not in (1, 3, 4):
        hint = " It looks channels-first: use np.moveaxis(frame, -3, -1)." * (
            shape[-3] in (1, 3, 4)
        )
        raise FlowjaxError(f"Expected {name} with 1, 3 or 4 channels last, but got {shape}.{hint}")
    if frames.dtype in (np.uint8, np.uint16):
        return
    if not jnp.issubdtype(frames.dtype, jnp.floating):
        raise FlowjaxError(f"Expected {name} as uint8, uint16 or float, but got {frames.dtype}.")
    extremes = frames.min(), frames.max()
    if isinstance(extremes[0], jax.core.Tracer):
        return
    low, high = map(float, extremes)
    if not np.isfinite([low, high]).all():
        raise FlowjaxError(f"There are NaN or infinite pixels in {name}.")
    if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
        fix = "for -1 to 1, pass (frame + 1) / 2" if high < 2 else "for 0 to 255, pass frame / 255"
        raise FlowjaxError(
            f"Float frames run from 0 to 1, but {name} runs from {low:.3g} to {high:.3g}: {fix}."
        )


def to_rgb_batch(frames: Frames) -> Shaped[np.ndarray | Array, "batch height width 3"]:
    """Adds a missing batch axis, repeats grey and drops alpha. The type stays."""
    if frames.ndim == 2:
        frames = frames[..., None]
    if frames.ndim == 3:
        frames = frames[None]
    return frames.repeat(3, axis=-1) if frames.shape[-1] == 1 else frames[..., :3]


def to_unit_range(frames: Frames) -> Float[Array, "..."]:
    """Float32 from 0 to 1."""
    white = jnp.iinfo(frames.dtype).max if jnp.issubdtype(frames.dtype, jnp.integer) else 1
    return jnp.asarray(frames, jnp.float32) / white
