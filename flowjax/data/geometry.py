"""RAFT's geometric augmentation, on the host: erase, scale, stretch, flip and crop.

They make one affine map, so only the crop's pixels are ever computed. OpenCV releases the GIL.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8


class Sample(NamedTuple):
    frame1: UInt8[np.ndarray, "height width 3"]
    frame2: UInt8[np.ndarray, "height width 3"]
    flow: Float[np.ndarray, "height width 2"]
    valid: Bool[np.ndarray, "height width"]


class View(NamedTuple):
    """Pixel p of the source lands at `scale * p + shift`, in (x, y). A negative scale flips."""

    scale: Float[np.ndarray, " 2"]
    shift: Float[np.ndarray, " 2"]


def erase(
    rng: np.random.Generator, frame: UInt8[np.ndarray, "height width 3"]
) -> UInt8[np.ndarray, "height width 3"]:
    """Covers one or two boxes with the mean colour, which teaches a model about occlusion."""
    frame, colour = frame.copy(), np.rint(cv2.mean(frame)[:3])
    for _ in range(rng.integers(1, 3)):
        (top, left), (height, width) = rng.integers(frame.shape[:2]), rng.integers(50, 100, 2)
        frame[top : top + height, left : left + width] = colour
    return frame


def draw_view(
    rng: np.random.Generator,
    size: tuple[int, ...],
    crop: tuple[int, int],
    *,
    log2_scale: tuple[float, float],
    flip: bool,
    sparse: bool,
) -> View:
    """A random view that fills `crop`. Sizes are (height, width)."""
    source, target = np.array(size[1::-1]), np.array(crop[::-1])
    scale = np.full(2, 2 ** rng.uniform(*log2_scale))
    if not sparse and rng.random() < 0.8:
        scale *= 2 ** rng.uniform(-0.2, 0.2, 2)
    scale = np.maximum(scale, ((target + (1 if sparse else 8)) / source).max())
    resize = rng.random() < 0.8 or (source < target).any()
    resized = np.rint(source * scale).astype(int) if resize else source
    scale = resized / source
    shift = (scale - 1) / 2  # Pixels are squares, so their centres move.

    flipped = flip & (rng.random(2) < (0.5, 0 if sparse else 0.1))
    scale, shift = np.where(flipped, -scale, scale), np.where(flipped, resized - 1 - shift, shift)
    slack = resized - target
    # Sparse crops favour the sides and the bottom, where a car's camera sees the largest motion.
    before, after = ((50, 0), (50, 20)) if sparse else ((0, 0), (1, 1))
    origin = rng.integers(np.negative(before), slack + after).clip(0, slack)
    return View(scale, shift - origin)


def apply_view(sample: Sample, view: View, crop: tuple[int, int], *, sparse: bool) -> Sample:
    """Invalid vectors come out as zero, and never leak into valid ones."""
    matrix = np.column_stack([np.diag(view.scale), view.shift])

    def warp(image: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(image, matrix, crop[::-1], borderMode=cv2.BORDER_REPLICATE)

    if sparse:
        flow, valid = _scatter(sample, view, crop)
    elif sample.valid.all():
        flow, valid = warp(sample.flow), np.ones(crop, bool)
    else:
        valid = warp((~sample.valid).astype(np.float32)) == 0
        flow = np.where(valid[..., None], warp(sample.flow), np.float32(0))
    flow = cv2.multiply(flow, (*view.scale, 0, 0))  # type: ignore[call-overload]
    return Sample(warp(sample.frame1), warp(sample.frame2), flow, valid)


def _scatter(
    sample: Sample, view: View, crop: tuple[int, int]
) -> tuple[Float[np.ndarray, "height width 2"], Bool[np.ndarray, "height width"]]:
    """Moves each valid vector to its nearest pixel, since interpolation would invent values."""
    y, x = np.nonzero(sample.valid)
    column = np.rint(view.scale[0] * x + view.shift[0]).astype(int)
    row = np.rint(view.scale[1] * y + view.shift[1]).astype(int)
    inside = (row >= 0) & (row < crop[0]) & (column >= 0) & (column < crop[1])
    flow, valid = np.zeros((*crop, 2), np.float32), np.zeros(crop, bool)
    flow[row[inside], column[inside]] = sample.flow[y[inside], x[inside]]
    valid[row[inside], column[inside]] = True
    return flow, valid
