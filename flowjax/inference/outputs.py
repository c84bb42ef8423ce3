"""What `flowjax predict` writes: which result, in which format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from .. import io
from ..errors import FlowjaxError, unknown_name
from ..io.video import VIDEO_FORMATS, Picture
from ..visualize import check_max_flow, flow_to_color
from .results import Pending

Content = Literal["forward", "backward", "occlusion"]


@dataclass(frozen=True)
class Output:
    """A file or, for a clip, a folder with one file of `suffix` for each pair.

    Attributes:
        kitti: a .png holds KITTI's 16-bit flow, not a picture.
        max_flow: see `flow_to_color`.
    """

    path: Path
    suffix: str
    content: Content = "forward"
    kitti: bool = False
    max_flow: float | None = None

    def __post_init__(self) -> None:
        check_max_flow(self.max_flow)
        formats = dict.fromkeys([*io.FLOW_FORMATS, *io.IMAGE_SUFFIXES, *VIDEO_FORMATS])
        if self.suffix not in formats:
            raise unknown_name("output format", self.suffix, formats)
        if self.content == "occlusion" and self.suffix not in (*io.IMAGE_SUFFIXES, *VIDEO_FORMATS):
            raise FlowjaxError(f"An occlusion mask is a picture, and {self.suffix} is for flow.")

    @property
    def is_video(self) -> bool:
        return self.suffix in VIDEO_FORMATS

    def encode(self, array: np.ndarray, steady: bool) -> bytes | Picture:
        """A file's content, or a video's frame. A `steady` colour scale ignores the flow itself."""
        if self.content == "occlusion":
            picture = np.dstack([array.astype(np.uint8) * 255] * 3)
        elif self.suffix in io.FLOW_FORMATS and (self.suffix != ".png" or self.kitti):
            return io.encode_flow(array, None, self.suffix)
        else:
            default = max(1, np.hypot(*array.shape[:2]) / 50) if steady else None
            picture = flow_to_color(array, max_flow=self.max_flow or default)
        return picture if self.is_video else io.encode_image(picture, self.suffix)


def needs_backward(outputs: list[Output]) -> bool:
    return any(output.content != "forward" for output in outputs)


def encode_all(outputs: list[Output], pending: Pending, *, steady: bool) -> list[bytes | Picture]:
    if needs_backward(outputs):
        arrays = dict(zip(("forward", "backward", "occlusion"), pending.two_way(), strict=False))
    else:
        arrays = {"forward": pending.output().flow}
    return [output.encode(np.asarray(arrays[output.content]), steady) for output in outputs]
