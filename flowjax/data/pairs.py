"""A pair of frames with its ground truth, as files, and how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float

from .. import io, ops
from ..errors import FlowjaxError, about
from ..io.flow_formats import decode_npy
from ..io.images import Frame

Mask = Bool[np.ndarray, "height width"]


class File(Protocol):
    """A path, or a file inside a prepared data set."""

    @property
    def suffix(self) -> str: ...
    def is_file(self) -> bool: ...
    def read_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class Pair:
    """The files of one example.

    Attributes:
        name: unique in its data set, and the path of its prediction without an extension.
        flow: None in a test split.
        sequence: pairs that share it, and a frame, follow each other in time.
        masks: optional files that flag pixels, by kind: "occluded", "visible" (a second flow file,
            valid only there), "foreground" and "unusable".
    """

    name: str
    frame1: File
    frame2: File
    flow: File | None = None
    sequence: str = ""
    masks: Mapping[str, File] = field(default_factory=dict, compare=False)

    def follows(self, previous: "Pair") -> bool:
        return (self.sequence, self.frame1) == (previous.sequence, previous.frame2)


def _content(file: File) -> bytes:
    return io.read_whole(file) if isinstance(file, Path) else file.read_bytes()


def _read_frame(file: File) -> Frame:
    with about(file):
        return io.decode_frame(_content(file))


def read_pair(pair: Pair) -> tuple[Frame, Frame]:
    frames = _read_frame(pair.frame1), _read_frame(pair.frame2)
    with about(f"{pair.frame1} and {pair.frame2}"):
        ops.check_frames(*frames)
    return frames


def read_truth(
    pair: Pair, size: tuple[int, ...], flow_scale: int = 1
) -> tuple[Float[np.ndarray, "height width 2"], Mask]:
    """The true flow for frames of `size`, at `flow_scale` times it, and where it is valid."""
    if pair.flow is None:
        raise FlowjaxError(f"{pair.name} has no ground truth.")
    with about(pair.flow):
        flow, valid = io.decode_flow(_content(pair.flow), pair.flow.suffix)
        if valid.shape != (flow_scale * size[0], flow_scale * size[1]):
            covers = "x".join(str(side // flow_scale) for side in valid.shape)
            raise FlowjaxError(f"This flow is for {covers} pixels, not {size[0]}x{size[1]}.")
    unusable = read_mask(pair, "unusable", valid.shape)
    return flow, valid if unusable is None else valid & ~unusable


def read_mask(pair: Pair, kind: str, shape: tuple[int, ...]) -> Mask | None:
    """The flagged pixels, or None if this download lacks the file."""
    file = pair.masks.get(kind)
    if file is None or not file.is_file():
        return None
    with about(file):
        content = _content(file)
        if kind == "visible":
            mask = io.decode_flow(content, file.suffix)[1]
        elif file.suffix == ".npy":
            mask = decode_npy(content) != 0
        else:
            mask = io.decode_frame(content)[..., 0] != 0
        if mask.shape != shape:
            raise FlowjaxError(f"The mask is {mask.shape}, but the flow is {shape}.")
    return mask
