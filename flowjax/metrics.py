"""Per-pixel measures of flow against ground truth, for NumPy and JAX arrays alike.

Nothing here averages: each benchmark has its own rule, which `flowjax.evaluate` applies.
"""

from typing import Any, TypeVar

import jax
import numpy as np

ArrayT = TypeVar("ArrayT", np.ndarray, jax.Array)


def _namespace(array: ArrayT) -> Any:
    return array.__array_namespace__()


def flow_length(flow: ArrayT) -> ArrayT:
    """(..., 2) to (...), in pixels."""
    return _namespace(flow).sqrt(flow[..., 0] ** 2 + flow[..., 1] ** 2)


def endpoint_error(flow: ArrayT, truth: ArrayT) -> ArrayT:
    """(..., 2) to (...): the distance between the vectors, in pixels."""
    return flow_length(flow - truth)


def angular_error(flow: ArrayT, truth: ArrayT) -> ArrayT:
    """(..., 2) to (...): Middlebury's angle between the vectors (u, v, 1), in degrees."""
    xp = _namespace(flow)
    dot = 1 + flow[..., 0] * truth[..., 0] + flow[..., 1] * truth[..., 1]
    lengths = xp.sqrt((1 + flow_length(flow) ** 2) * (1 + flow_length(truth) ** 2))
    return xp.degrees(xp.arccos(xp.clip(dot / lengths, -1, 1)))


def is_outlier(error: ArrayT, true_length: ArrayT) -> ArrayT:
    """KITTI's Fl: the endpoint error exceeds both 3 px and 5% of the true flow's length."""
    return (error > 3) & (error > 0.05 * true_length)


def weighted_auc(error: ArrayT) -> ArrayT:
    """Spring's WAUC of each endpoint error, from 1 (exact) to 0 (over 5 px).

    Thresholds of i/20 px, for i from 1 to 100, have weights 100 down to 1. An error that meets the
    n loosest earns 1 + ... + n out of 5050.
    """
    xp = _namespace(error)
    met = xp.clip(101 - xp.ceil(20 * error), 0, 100)
    return met * (met + 1) / 2 / 5050
