"""Checks for the stages that users call alone."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from ... import ops
from ...errors import FlowjaxError
from ...ops.frames import Frames


def checked(
    frames: Sequence[Frames], flow: ArrayLike, mask: ArrayLike | None
) -> tuple[
    Float[Array, "n height width 3"], Float[Array, "height width 2"], Bool[Array, "height width"]
]:
    """RGB frames from 0 to 1, flow, and a mask that is all true by default."""
    ops.check_frames(frames[0], frames[-1])
    stacked = jnp.concatenate([ops.to_unit_range(ops.to_rgb_batch(frame)) for frame in frames])
    size = stacked.shape[1:3]
    flow = jnp.asarray(flow, jnp.float32)
    mask = jnp.ones(size, bool) if mask is None else jnp.asarray(mask, bool)
    if frames[0].ndim == 4 or (flow.shape, mask.shape) != ((*size, 2), size):
        raise FlowjaxError(
            "Expected a frame, flow and a mask of one height and width, without a batch axis, "
            f"but got {frames[0].shape}, {flow.shape} and {mask.shape}."
        )
    return stacked, flow, mask
