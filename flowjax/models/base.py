"""What all models have in common: their input convention and their output."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from .. import ops
from ..errors import FlowjaxError
from ..ops.frames import Frames
from ..ops.types import FeatureMap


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

    def resize(self, size: tuple[int, ...]) -> "FlowOutput":
        """Brings the fields that have the frames' size to another (height, width)."""
        flows = {"flow": self.flow, "predictions": self.predictions}
        sized = jax.tree.map(lambda flow: ops.resize_flow(flow, size), flows)
        if self.uncertainty is not None:
            sized["uncertainty"] = ops.resize(self.uncertainty[..., None], size)[..., 0]
        return self.replace(**sized)

    def select(self, index: int) -> "FlowOutput":
        """One pair's result out of a batch."""
        result = jax.tree.map(lambda field: field[index], self.replace(predictions=None))
        predictions = None if self.predictions is None else self.predictions[:, index]
        return result.replace(predictions=predictions)


class FrameFeatures(NamedTuple):
    """Normalised frames, for a context encoder, and their matching features."""

    frames: Float[Array, "batch height width 3"]
    features: FeatureMap


class EncodedFrame(struct.PyTreeNode):
    """A model's `frame_features` of a frame, or a batch, of `shape` (batch, height, width)."""

    features: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    batched: bool = struct.field(pytree_node=False)


class FlowModel(nn.Module):
    """The base of learned models: it checks, converts and pads frames, and crops the result.

    A subclass implements `estimate`, and may implement `frame_features`.

    Attributes:
        iterations: refinement steps. The same variables serve any number.
        dtype: the type of convolutions and matrix products. Parameters and flow stay float32.
        rematerialise: recompute activations in the backward pass: less memory, more time.
    """

    iterations: int = 12
    dtype: DTypeLike = jnp.float32
    rematerialise: bool = False

    stride: ClassVar[int] = 8  # Frames are padded to multiples of this: a cell of the coarse grid.
    cascades_by_default: ClassVar[bool] = False  # On large frames, where that is known to help.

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
        first, second = self.encode_frames(frames1, frames2, train=train)
        return self.flow_between(
            first, second, initial_flow=initial_flow, all_predictions=all_predictions, train=train
        )

    def encode_frames(self, *frames: Frames, train: bool = False) -> list[EncodedFrame]:
        """The first half of a call: the work on each of some frames of one size, alone."""
        batches = [ops.to_unit_range(ops.to_rgb_batch(frame)) for frame in frames]
        shape, batched = batches[0].shape[:3], frames[0].ndim == 4
        with ops.reverse_mode_only(train):
            padded = map(self.padding_for(shape[1], shape[2]).pad, batches)
            return [
                EncodedFrame(f, shape, batched) for f in self.frame_features(*padded, train=train)
            ]

    def flow_between(
        self,
        first: EncodedFrame,
        second: EncodedFrame,
        *,
        initial_flow: Float[Array, "*batch rows columns 2"] | None = None,
        all_predictions: bool = False,
        train: bool = False,
    ) -> FlowOutput:
        """The second half of a call. An encoded frame serves any number of pairs."""
        batch, height, width = first.shape
        grid = (batch, *self.grid_for(height, width), 2)
        expected = grid if first.batched else grid[1:]
        if initial_flow is not None and initial_flow.shape != expected:
            raise FlowjaxError(
                f"initial_flow must have the shape of coarse_flow, {expected}, "
                f"but has {initial_flow.shape}."
            )
        # Made from the features, the zeros are sharded like them, as the scan's carry has to be.
        flow = jnp.zeros_like(jax.tree.leaves(first)[0], jnp.float32, grid)
        if initial_flow is not None:
            flow += jnp.asarray(initial_flow, jnp.float32)

        with ops.reverse_mode_only(train):
            output = self.estimate(
                first.features, second.features, flow, all_predictions=all_predictions, train=train
            )
        output = output.crop(self.padding_for(height, width))
        return output if first.batched else output.select(0)

    @nn.nowrap
    def padding_for(
        self, height: int, width: int, mode: ops.PaddingMode = "centred"
    ) -> ops.Padding:
        return ops.Padding.to_multiple(height, width, self.stride, mode)

    @nn.nowrap
    def grid_for(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of `coarse_flow` for frames of this size."""
        rows, columns = self.padding_for(height, width).padded_size(height, width)
        return rows // self.stride, columns // self.stride

    def frame_features(
        self, *frames: Float[Array, "batch height width 3"], train: bool
    ) -> Sequence[Any]:
        """What `estimate` gets of each padded RGB batch, from 0 to 1: by default, the batch itself.

        Work that is moved here is done once for each frame of a video.
        """
        return frames

    def estimate(
        self,
        first: Any,
        second: Any,
        initial_flow: Float[Array, "batch rows columns 2"],
        /,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        """The model itself, on the `frame_features` of the two frames."""
        raise NotImplementedError
