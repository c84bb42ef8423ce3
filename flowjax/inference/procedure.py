"""How a model is run on frames: at what scale, from what start, and in which directions.

The methods are pure functions of their arrays, and each compiles into one program.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Float

from .. import ops
from ..errors import FlowjaxError
from ..models import EncodedFrame, FlowModel, FlowOutput
from ..ops.frames import Frames
from ..weights import Variables

CoarseFlow = Float[np.ndarray | Array, "*batch rows columns 2"]

# docs/video.md has the errors that these two come from.
_CASCADE_ABOVE_PIXELS = 1_500_000
_CASCADE_START_PIXELS = 600_000  # At most.


class Views(struct.PyTreeNode):
    """A frame of `size`, encoded at the working scale and, for a cascade, at a smaller one."""

    fine: EncodedFrame
    coarse: EncodedFrame | None
    size: tuple[int, ...] = struct.field(pytree_node=False)


@dataclass(frozen=True)
class Procedure:
    """See `flowjax.load` for `scale` and `cascade`."""

    model: FlowModel
    scale: float = 1.0
    cascade: bool | None = False

    def __post_init__(self) -> None:
        if isinstance(self.scale, str) or not 0 < self.scale <= 8:
            raise FlowjaxError(f"scale must be above 0 and at most 8, but is {self.scale!r}.")
        if self.cascade not in (None, False, True):
            raise FlowjaxError(f"cascade must be True, False or None, but is {self.cascade!r}.")
        if self.cascade:
            self.model.check_takes_initial_flow()

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        return max(1, round(height * self.scale)), max(1, round(width * self.scale))

    def encode(self, variables: Variables, *frames: Frames, cold: bool = True) -> list[Views]:
        """`cold` says that a pair with these frames will have no initial flow."""
        batches: list[Any] = [ops.to_rgb_batch(frame) for frame in frames]
        size = batches[0].shape[1:3]
        if self.scale != 1:
            batches = [ops.resize(ops.to_unit_range(b), self.working_size(*size)) for b in batches]

        def encode(batches: list[Any]) -> Any:
            inputs = batches if frames[0].ndim == 4 else [batch[0] for batch in batches]
            return self.model.apply(variables, *inputs, method="encode_frames")

        padding = self.model.padding_for(*batches[0].shape[1:3])
        halvings = self._halvings(*padding.padded_size(*batches[0].shape[1:3])) if cold else 0
        if not halvings:
            return [Views(fine, None, size) for fine in encode(batches)]
        small = [
            ops.mean_pyramid(ops.to_unit_range(padding.pad(b)), halvings + 1)[-1] for b in batches
        ]
        return [Views(*both, size) for both in zip(encode(batches), encode(small), strict=True)]

    def _halvings(self, height: int, width: int) -> int:
        """How much smaller the cascade's first estimate is. 0 means that there is none."""
        large = height * width > _CASCADE_ABOVE_PIXELS
        if not (large and self.model.cascades_by_default if self.cascade is None else self.cascade):
            return 0
        wanted = max(1 + large, math.ceil(math.log(height * width / _CASCADE_START_PIXELS, 4)))
        return min(wanted, int(math.log2(min(height, width))))

    def between(
        self,
        variables: Variables,
        first: Views,
        second: Views,
        initial_flow: CoarseFlow | None = None,
        all_predictions: bool = False,
    ) -> FlowOutput:
        def match(*encoded: EncodedFrame, **options: Any) -> Any:
            return self.model.apply(variables, *encoded, method="flow_between", **options)

        if initial_flow is None and first.coarse and second.coarse:
            grid = self.model.grid_for(*first.fine.shape[1:])
            initial_flow = ops.resize_flow(match(first.coarse, second.coarse).flow, grid)
        output = match(
            first.fine, second.fine, initial_flow=initial_flow, all_predictions=all_predictions
        )
        return output.resize(first.size)

    def pair(
        self,
        variables: Variables,
        frames1: Frames,
        frames2: Frames,
        initial_flow: CoarseFlow | None = None,
        *,
        all_predictions: bool = False,
        backward: bool = False,
    ) -> list[FlowOutput]:
        """The forward result and, if asked for, the backward one, which always starts cold."""
        first, second = self.encode(
            variables, frames1, frames2, cold=backward or initial_flow is None
        )
        outputs = [self.between(variables, first, second, initial_flow, all_predictions)]
        return [*outputs, self.between(variables, second, first)] if backward else outputs

    def step(
        self,
        variables: Variables,
        frame: Frames,
        previous: Views,
        initial_flow: CoarseFlow | None,
        *,
        backward: bool,
    ) -> tuple[Views, list[FlowOutput]]:
        """`pair`, for a video: it takes one frame encoded, and returns the other so."""
        (current,) = self.encode(variables, frame, cold=backward or initial_flow is None)
        outputs = [self.between(variables, previous, current, initial_flow)]
        if backward:
            outputs.append(self.between(variables, current, previous))
        return current, outputs
