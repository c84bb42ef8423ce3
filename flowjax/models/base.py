"""What all models have in common: their input convention and their output."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from .. import ops
from ..errors import FlowjaxError
from ..ops.frames import Frames


class FlowOutput(struct.PyTreeNode):
    """A model's result. Fields that the model or the call does not have are None.

    Attributes:
        flow: (u, v) in pixels from frame 1 to frame 2, at the frames' size.
        predictions: the same after every iteration.
        coarse_flow: flow on the model's own grid over the padded frames, in that grid's pixels.
    """

    flow: Float[Array, "*batch height width 2"]
    predictions: Float[Array, "iterations *batch height width 2"] | None = None
    coarse_flow: Float[Array, "*batch rows columns 2"] | None = None
    uncertainty: Float[Array, "*batch height width"] | None = None

    def crop(self, padding: ops.Padding) -> "FlowOutput":
        """Removes padding from the fields that have the frames' size."""
        sized = jax.tree.map(padding.crop, {"flow": self.flow, "predictions": self.predictions})
        if self.uncertainty is not None:
            sized["uncertainty"] = padding.crop(self.uncertainty[..., None])[..., 0]
        return self.replace(**sized)

    def select(self, index: int) -> "FlowOutput":
        """One pair's result out of a batch."""
        result = jax.tree.map(lambda field: field[index], self.replace(predictions=None))
        predictions = None if self.predictions is None else self.predictions[:, index]
        return result.replace(predictions=predictions)


class FlowModel(nn.Module):
    """The base of learned models: it checks, converts and pads frames, and crops the result.

    A subclass implements `estimate`.

    Attributes:
        iterations: refinement steps. The same variables serve any number.
        dtype: the type of convolutions and matrix products. Parameters and flow stay float32.
        rematerialise: recompute activations in the backward pass: less memory, more time.
    """

    iterations: int = 12
    dtype: DTypeLike = jnp.float32
    rematerialise: bool = False

    stride: ClassVar[int] = 8  # Frames are padded to multiples of this: a cell of the coarse grid.

    def __post_init__(self) -> None:
        if not isinstance(self.iterations, int) or self.iterations < 1:
            raise FlowjaxError(f"iterations must be 1 or more, but is {self.iterations!r}.")
        super().__post_init__()

    def __call__(
        self,
        frames1: Frames,
        frames2: Frames,
        *,
        initial_flow: Float[Array, "*batch rows columns 2"] | None = None,
        all_predictions: bool = False,
        train: bool = False,
    ) -> FlowOutput:
        """Estimates flow between two frames, or two batches of frames, of any size.

        Args:
            initial_flow: where refinement starts, in the form of `FlowOutput.coarse_flow`.
            all_predictions: also return every iteration's flow.
            train: detach the flow between iterations, and let batch norm learn its statistics.
                Otherwise gradients are the true ones.
        """
        ops.check_frames(frames1, frames2)
        batched = frames1.ndim == 4
        frames = [ops.to_unit_range(ops.to_rgb_batch(f)) for f in (frames1, frames2)]
        batch, height, width, _ = frames[0].shape
        padding = ops.Padding.to_multiple(height, width, self.stride)

        grid = (batch, -(-height // self.stride), -(-width // self.stride), 2)
        expected = grid if batched else grid[1:]
        if initial_flow is not None and initial_flow.shape != expected:
            raise FlowjaxError(
                f"initial_flow must have the shape of coarse_flow, {expected}, "
                f"but has {initial_flow.shape}."
            )
        # Made from the frames, the zeros are sharded like them, as the scan's carry has to be.
        flow = jnp.zeros_like(frames[0][:, :: self.stride, :: self.stride, :2])
        if initial_flow is not None:
            flow += jnp.asarray(initial_flow, jnp.float32)

        first, second = map(padding.pad, frames)
        with ops.reverse_mode_only(train):
            output = self.estimate(
                first, second, flow, all_predictions=all_predictions, train=train
            )
        output = output.crop(padding)
        return output if batched else output.select(0)

    def estimate(
        self,
        frames1: Float[Array, "batch height width 3"],
        frames2: Float[Array, "batch height width 3"],
        initial_flow: Float[Array, "batch rows columns 2"],
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        """The model itself, on padded RGB frames from 0 to 1."""
        raise NotImplementedError
