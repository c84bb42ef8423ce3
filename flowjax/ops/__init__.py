"""Plain JAX functions without parameters. Arrays are channels-last; flow is (u, v) in pixels."""

from .convolution import convolve, convolve_depthwise, reverse_mode_only
from .correlation import BatchLookup, CorrelationPyramid, correlate, lookup
from .frames import check_frames, to_rgb_batch, to_unit_range
from .grid import pixel_grid
from .normalization import instance_norm
from .padding import Padding, PaddingMode
from .patchmatch import forward_propagation, inverse_propagation, local_search, stack_neighbours
from .pyramid import halve, mean_pyramid
from .resizing import resize, resize_flow, resize_flow_aligned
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
    "convolve_depthwise",
    "correlate",
    "forward_propagation",
    "halve",
    "instance_norm",
    "inverse_propagation",
    "local_search",
    "lookup",
    "mean_pyramid",
    "occlusion",
    "pixel_grid",
    "resize",
    "resize_flow",
    "resize_flow_aligned",
    "reverse_mode_only",
    "sample",
    "sample_windows",
    "splat",
    "stack_neighbours",
    "strip_of_rows",
    "strip_weights",
    "to_rgb_batch",
    "to_unit_range",
    "upsample_bilinear",
    "upsample_convex",
    "warp",
]
