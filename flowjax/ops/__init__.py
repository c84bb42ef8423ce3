"""Plain JAX functions without parameters. Arrays are channels-last; flow is (u, v) in pixels."""

from .convolution import convolve, reverse_mode_only
from .correlation import CorrelationPyramid, correlate, lookup
from .frames import check_frames, to_rgb_batch, to_unit_range
from .grid import pixel_grid
from .normalization import instance_norm
from .padding import Padding, PaddingMode
from .pyramid import halve, mean_pyramid
from .strips import strip_of_rows, strip_weights
from .upsampling import upsample_bilinear, upsample_convex
from .windows import sample_windows

__all__ = [
    "CorrelationPyramid",
    "Padding",
    "PaddingMode",
    "check_frames",
    "convolve",
    "correlate",
    "halve",
    "instance_norm",
    "lookup",
    "mean_pyramid",
    "pixel_grid",
    "reverse_mode_only",
    "sample_windows",
    "strip_of_rows",
    "strip_weights",
    "to_rgb_batch",
    "to_unit_range",
    "upsample_bilinear",
    "upsample_convex",
]
