"""A pair of frames with its ground truth, as file names, and how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, UInt

from .. import io, ops
from ..errors import FlowjaxError, about
from ..io.flow_formats import decode_npy

Frame = UInt[np.ndarray, "height width 3"]
Mask = Bool[np.ndarray, "height width"]


@dataclass(frozen=True)
class Pair:
    """Attributes:
    name: unique in its data set, and the path of its prediction without an extension.
    sequence: pairs that share it, and a frame, follow each other in time.
    flow: None in a test split.
    masks: optional files that flag pixels, by kind: "occluded", "visible" (a second flow file,
        valid only there), "foreground" and "unusable".
    """

    name: str
    frame1: Path
    frame2: Path
    flow: Path | None = None
    sequence: str = ""
    masks: Mapping[str, Path] = field(default_factory=dict, compare=False)

    def follows(self, previous: "Pair") -> bool:
        return (self.sequence, self.frame1) == (previous.sequence, previous.frame2)


def read_frames(pair: Pair) -> tuple[Frame, Frame]:
    frames = io.read_image(pair.frame1), io.read_image(pair.frame2)
    with about(f"{pair.frame1} and {pair.frame2}"):
        ops.check_frames(*frames)
    return frames


def read_truth(pair: Pair) -> tuple[Float[np.ndarray, "height width 2"], Mask]:
    """The true flow as stored (Spring's at twice the frames' size), and where it is valid."""
    if pair.flow is None:
        raise FlowjaxError(f"{pair.name} has no ground truth.")
    flow, valid = io.read_flow(pair.flow)
    unusable = read_mask(pair, "unusable", valid.shape)
    return flow, valid if unusable is None else valid & ~unusable


def read_mask(pair: Pair, kind: str, shape: tuple[int, ...]) -> Mask | None:
    """The flagged pixels, or None if this download lacks the file."""
    path = pair.masks.get(kind)
    if path is None or not path.exists():
        return None
    if kind == "visible":
        mask = io.read_flow(path)[1]
    elif path.suffix == ".npy":
        with about(path):
            mask = decode_npy(path.read_bytes()) != 0
    else:
        mask = io.read_image(path)[..., 0] != 0
    if mask.shape != shape:
        raise FlowjaxError(f"{path}: the mask is {mask.shape}, but the flow is {shape}.")
    return mask
