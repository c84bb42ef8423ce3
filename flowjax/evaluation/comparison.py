"""One prediction beside its ground truth: per-pixel errors, and the regions to average over."""

from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float

from .. import metrics
from ..data import Pair, read_mask, read_truth
from ..data.pairs import Mask
from ..errors import FlowjaxError

Map = Float[np.ndarray, "height width"]


class Comparison:
    """Everything is float64, and computed when a metric first asks for it.

    With a `flow_scale` of 2, Spring's rules apply to a pixel's four true vectors: the nearest one
    gives the error, and all must be valid.
    """

    def __init__(
        self,
        pair: Pair,
        flow: Float[np.ndarray, "height width 2"],
        flow_scale: int = 1,
        max_true_flow: float | None = None,
    ) -> None:
        truth, valid = read_truth(pair, flow.shape, flow_scale)
        if max_true_flow is not None:
            valid &= np.maximum(abs(truth[..., 0]), abs(truth[..., 1])) < max_true_flow
        cells = [np.s_[y::flow_scale, x::flow_scale] for y, x in np.ndindex(flow_scale, flow_scale)]
        self._pair = pair
        self._truths = np.stack([truth[cell] for cell in cells], dtype=np.float64)
        self._flow = flow.astype(np.float64)
        self.valid: Mask = np.logical_and.reduce([valid[cell] for cell in cells])
        if missing := np.count_nonzero(self.valid & ~np.isfinite(self.error)):
            raise FlowjaxError(
                f"The flow for {pair.name} is NaN or invalid at {missing:,} scored pixels."
            )

    @cached_property
    def error(self) -> Map:
        return metrics.endpoint_error(self._flow, self._truths).min(axis=0)

    @cached_property
    def _true_lengths(self) -> Float[np.ndarray, "vectors height width"]:
        return metrics.flow_length(self._truths)

    @cached_property
    def speed(self) -> Map:
        return self._true_lengths.mean(axis=0)

    @cached_property
    def outlier(self) -> Mask:
        return metrics.is_outlier(self.error, self._true_lengths.max(axis=0))

    @cached_property
    def angle(self) -> Map:
        return metrics.angular_error(self._flow, self._truths[0])

    @cached_property
    def visible(self) -> Mask | None:
        """Pixels that both frames show. None here, and below, means that the mask is absent."""
        occluded = read_mask(self._pair, "occluded", self.valid.shape)
        return read_mask(self._pair, "visible", self.valid.shape) if occluded is None else ~occluded

    @cached_property
    def foreground(self) -> Mask | None:
        return read_mask(self._pair, "foreground", self.valid.shape)

    @cached_property
    def occlusion_distance(self) -> Map | None:
        """From each visible pixel to the nearest occluded one. NaN for those that are occluded."""
        if self.visible is None:
            return None
        distance = cv2.distanceTransform(
            self.visible.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        return np.where(self.visible, distance, np.nan)
