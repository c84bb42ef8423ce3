"""Plain JAX functions without parameters. Arrays are channels-last; flow is (u, v) in pixels."""

from .convolution import convolve, reverse_mode_only
from .correlation import BatchLookup, CorrelationPyramid, correlate, lookup
from .frames import check_frames, to_rgb_batch, to_unit_range
from .grid import pixel_grid
from .normalization import instance_norm
from .padding import Padding, PaddingMode
from .pyramid import halve, mean_pyramid
from .resizing import resize, resize_flow
from .strips import strip_of_rows, strip_weights
from .upsampling import upsample_bilinear, upsample_convex
from .warping import compose, occlusion, sample, splat, warp
from .windows import sample_windows

__all__ = [
    "BatchLookup",
    "CorrelationPyramid",
    "Padding",
    "PaddingMode",
    "check_frames",
    "compose",
    "convolve",
    "correlate",
    "halve",
    "instance_norm",
    "lookup",
    "mean_pyramid",
    "occlusion",
    "pixel_grid",
    "resize",
    "resize_flow",
    "reverse_mode_only",
    "sample",
    "sample_windows",
    "splat",
    "strip_of_rows",
    "strip_weights",
    "to_rgb_batch",
    "to_unit_range",
    "upsample_bilinear",
    "upsample_convex",
    "warp",
]
