"""Padding frames to a model's multiple. NumPy arrays stay on the host, so nothing compiles."""

from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

import jax
import numpy as np

from ..errors import unknown_name

# "bottom" is RAFT's protocol for KITTI: centred across, with all extra rows below.
PaddingMode = Literal["centred", "bottom"]
Images = TypeVar("Images", np.ndarray, jax.Array)


@dataclass(frozen=True)
class Padding:
    """Rows and columns around arrays of shape (..., height, width, channels).

    They repeat the edge pixels, unless they are `black`.
    """

    top: int
    bottom: int
    left: int
    right: int
    black: bool = False

    @classmethod
    def to_multiple(
        cls,
        height: int,
        width: int,
        multiple: int,
        mode: PaddingMode = "centred",
        *,
        black: bool = False,
    ) -> "Padding":
        """The least padding that makes both sides multiples. An odd row or column goes last."""
        if mode not in get_args(PaddingMode):
            raise unknown_name("padding", mode, get_args(PaddingMode))
        rows, columns = -height % multiple, -width % multiple
        top = rows // 2 if mode == "centred" else 0
        return cls(top, rows - top, columns // 2, columns - columns // 2, black)

    def padded_size(self, height: int, width: int) -> tuple[int, int]:
        return self.top + height + self.bottom, self.left + width + self.right

    def pad(self, images: Images) -> Images:
        widths = [(self.top, self.bottom), (self.left, self.right), (0, 0)]
        if not np.any(widths):
            return images
        pad = np.pad if isinstance(images, np.ndarray) else jax.numpy.pad
        return pad(
            images, [(0, 0)] * (images.ndim - 3) + widths, mode="constant" if self.black else "edge"
        )

    def crop(self, images: Images) -> Images:
        """Undoes `pad`."""
        height, width = images.shape[-3:-1]
        return images[..., self.top : height - self.bottom, self.left : width - self.right, :]
