"""Geometric augmentation, on the host: erase, scale, stretch, flip, crop and rotate.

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
    """Pixel p of the source lands at `scale * p + shift`, in (x, y). A negative scale flips.

    The crop then turns by `angle` radians about its centre. If the view `may_leave` the source,
    what lies beyond is black and invalid.
    """

    scale: Float[np.ndarray, " 2"]
    shift: Float[np.ndarray, " 2"]
    angle: float = 0.0
    may_leave: bool = False

    def matrix(self, crop: tuple[int, int]) -> Float[np.ndarray, "2 3"]:
        cosine, sine = np.cos(self.angle), np.sin(self.angle)
        turn, centre = np.array([[cosine, -sine], [sine, cosine]]), (np.array(crop[::-1]) - 1) / 2
        return np.column_stack([turn * self.scale, turn @ self.shift + (centre - turn @ centre)])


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
    stretch: bool = True,
    rotate: float = 0.0,
    pad: bool = False,
) -> View:
    """A random view, enlarged to fill `crop` unless it may `pad`. Sizes are (height, width)."""
    source, target = np.array(size[1::-1]), np.array(crop[::-1])
    scale = np.full(2, 2 ** rng.uniform(*log2_scale))
    if stretch and not sparse and rng.random() < 0.8:
        scale *= 2 ** rng.uniform(-0.2, 0.2, 2)
    if not pad:
        scale = np.maximum(scale, ((target + (1 if sparse else 8)) / source).max())
    resize = rng.random() < 0.8 or (not pad and (source < target).any())
    resized = np.rint(source * scale).astype(int) if resize else source
    scale = resized / source
    shift = (scale - 1) / 2  # Pixels are squares, so their centres move.

    flipped = flip & (rng.random(2) < (0.5, 0 if sparse else 0.1))
    scale, shift = np.where(flipped, -scale, scale), np.where(flipped, resized - 1 - shift, shift)
    slack = np.maximum(resized - target, 0)
    # Sparse crops favour the sides and the bottom, where a car's camera sees the largest motion.
    before, after = ((50, 0), (50, 20)) if sparse else ((0, 0), (1, 1))
    origin = rng.integers(np.negative(before), slack + after).clip(0, slack)
    angle = rotate and np.radians(rng.uniform(-rotate, rotate))
    return View(scale, shift - origin, angle, rotate > 0 or bool((resized < target).any()))


def apply_view(sample: Sample, view: View, crop: tuple[int, int], *, sparse: bool) -> Sample:
    """Invalid vectors come out as zero, and never leak into valid ones."""
    matrix = view.matrix(crop)

    def warp(image: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(image, matrix, crop[::-1], borderMode=cv2.BORDER_REPLICATE)

    if sparse:
        flow, valid = _scatter(sample, matrix, crop)
    elif sample.valid.all():
        flow, valid = warp(sample.flow), np.ones(crop, bool)
    else:
        valid = warp((~sample.valid).astype(np.float32)) == 0
        flow = np.where(valid[..., None], warp(sample.flow), np.float32(0))
    result = Sample(
        warp(sample.frame1), warp(sample.frame2), cv2.transform(flow, matrix[:, :2]), valid
    )
    if not view.may_leave:
        return result
    inside = cv2.warpAffine(np.ones_like(sample.valid, np.uint8), matrix, crop[::-1]) > 0
    return Sample._make([*(array * inside[..., None] for array in result[:3]), valid & inside])


def _scatter(
    sample: Sample, matrix: Float[np.ndarray, "2 3"], crop: tuple[int, int]
) -> tuple[Float[np.ndarray, "height width 2"], Bool[np.ndarray, "height width"]]:
    """Moves each valid vector to its nearest pixel, since interpolation would invent values."""
    y, x = np.nonzero(sample.valid)
    column, row = (np.rint(a * x + b * y + shift).astype(int) for a, b, shift in matrix)
    inside = (row >= 0) & (row < crop[0]) & (column >= 0) & (column < crop[1])
    flow, valid = np.zeros((*crop, 2), np.float32), np.zeros(crop, bool)
    flow[row[inside], column[inside]] = sample.flow[y[inside], x[inside]]
    valid[row[inside], column[inside]] = True
    return flow, valid
