"""Flow as a picture, on Middlebury's colour wheel (Baker et al., 2011)."""

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, UInt8

from .errors import FlowjaxError

# Red, yellow, green, cyan, blue, magenta and red again, at the wheel's uneven steps.
_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_STEPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_LEAST_SCALE = 1.0  # Pixels. Without a floor, the noise between identical frames looks like motion.


def check_max_flow(max_flow: float | None) -> None:
    if max_flow is not None and not 0 < max_flow < np.inf:
        raise FlowjaxError(f"max_flow must be finite and above 0, but is {max_flow}.")


def default_max_flow(lengths: Float[np.ndarray, "..."]) -> float:
    return max(float(lengths.max()), _LEAST_SCALE)


def flow_to_color(
    flow: Float[ArrayLike, "*shape 2"],
    valid: Bool[ArrayLike, "*shape"] | None = None,
    *,
    max_flow: float | None = None,
) -> UInt8[np.ndarray, "*shape 3"]:
    """Hue is direction, saturation is length, white is still, and black is invalid.

    `max_flow` is the length, in pixels, of a fully saturated vector; longer ones are darkened. It
    defaults to the longest vector given, so the frames of a batch share one scale.
    """
    flow = np.asarray(flow, np.float32)
    if flow.ndim < 3 or flow.shape[-1] != 2:
        raise FlowjaxError(f"Expected flow as (..., height, width, 2), but got {flow.shape}.")
    check_max_flow(max_flow)
    known = np.isfinite(flow).all(axis=-1) & np.asarray(True if valid is None else valid, bool)
    u, v = np.where(known, flow[..., 0], 0), np.where(known, flow[..., 1], 0)

    length = np.hypot(u, v)
    saturation = (length / (max_flow or default_max_flow(length)))[..., None]
    # As in the original, a full turn stops one step short of red.
    step = (np.arctan2(-v, -u) / np.pi + 1) / 2 * (_STEPS[-1] - 1)
    hue = np.stack([np.interp(step, _STEPS, channel) for channel in _HUES.T], axis=-1)
    colour = np.where(saturation <= 1, 1 - saturation * (1 - hue), 0.75 * hue)
    return np.rint(255 * colour * known[..., None]).astype(np.uint8)
