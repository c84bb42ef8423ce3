"""What a compiled program returned, on its way to the caller."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from .. import ops
from ..models import FlowOutput

Flow = Float[np.ndarray | Array, "*batch height width 2"]
Mask = Bool[np.ndarray | Array, "*batch height width"]


class TwoWayFlow(NamedTuple):
    """Flow from frame 1 to 2 and back, and each frame's pixels that the other does not show."""

    forward: Flow
    backward: Flow
    forward_occluded: Mask
    backward_occluded: Mask


@dataclass(frozen=True)
class Pending:
    """The forward output, and perhaps the backward one, while a device may still be computing.

    Attributes:
        padding: what the frames got before they went in as a batch; None if they went in as given.
        batched, on_host: whether the caller's frames were a batch, and NumPy arrays.
    """

    outputs: list[FlowOutput]
    padding: ops.Padding | None = None
    batched: bool = True
    on_host: bool = True

    def output(self, direction: int = 0) -> FlowOutput:
        """Waits for it, and gives it the frames' size and kind of array."""
        output = self.outputs[direction]
        if self.padding is None:
            return output
        if self.on_host and not isinstance(output.flow, jax.core.Tracer):
            output = jax.tree.map(np.array, output)
        output = output.crop(self.padding)
        return output if self.batched else output.select(0)

    def two_way(self) -> TwoWayFlow:
        forward, backward = self.output(0).flow, self.output(1).flow
        masks: list[Mask] = [ops.occlusion(forward, backward), ops.occlusion(backward, forward)]
        if isinstance(forward, np.ndarray):
            masks = [jax.device_get(mask).copy() for mask in masks]
        return TwoWayFlow(forward, backward, *masks)
