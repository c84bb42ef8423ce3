"""Flow files: .flo, KITTI and HD1K .png, .pfm, .flo5 and .npy, chosen by extension."""

from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from ..errors import FlowjaxError, about, unknown_name
from .files import PathLike, read_whole, write_whole
from .flow_formats import FLOW_FORMATS, Codec, Flow


def _codec(suffix: str) -> Codec:
    if suffix.lower() not in FLOW_FORMATS:
        raise unknown_name("flow format", suffix, FLOW_FORMATS)
    return FLOW_FORMATS[suffix.lower()]


def _finite(flow: Flow) -> Bool[np.ndarray, "height width"]:
    return np.isfinite(flow[..., 0]) & np.isfinite(flow[..., 1])


def decode_flow(content: bytes, suffix: str) -> tuple[Flow, Bool[np.ndarray, "height width"]]:
    codec = _codec(suffix)
    if not content:
        raise FlowjaxError("The file is empty.")
    flow = np.require(codec.decode(content), np.float32, ["C", "W"])
    if np.isfinite(flow).all():
        return flow, np.ones(flow.shape[:2], bool)
    valid = _finite(flow)
    flow[~valid] = 0
    return flow, valid


def read_flow(path: PathLike) -> tuple[Flow, Bool[np.ndarray, "height width"]]:
    """Float32 flow, and where it is valid. Invalid vectors are zero, never NaN."""
    with about(path):
        return decode_flow(read_whole(path), Path(path).suffix)


def encode_flow(
    flow: Float[ArrayLike, "height width 2"],
    valid: Bool[ArrayLike, "height width"] | None,
    suffix: str,
) -> bytes:
    """The content of a flow file in the format that `suffix` names."""
    flow = np.array(flow, np.float32, order="C")
    if flow.shape[2:] != (2,) or flow.size == 0:
        raise FlowjaxError(f"Expected flow as (height, width, 2), but got {flow.shape}.")
    known = np.ones(flow.shape[:2], bool) if valid is None else np.asarray(valid, bool)
    if known.shape != flow.shape[:2]:
        raise FlowjaxError(f"Expected the mask as {flow.shape[:2]}, but got {known.shape}.")
    flow[~(known & _finite(flow))] = np.nan
    return _codec(suffix).encode(flow)


def write_flow(
    path: PathLike,
    flow: Float[ArrayLike, "height width 2"],
    valid: Bool[ArrayLike, "height width"] | None = None,
) -> None:
    """Writes flow, marking as invalid whatever is not `valid` or not finite.

    A .png is KITTI's 16-bit format. For a picture, use `write_image(path, flow_to_color(flow))`.
    """
    with about(path):
        write_whole(path, encode_flow(flow, valid, Path(path).suffix))
