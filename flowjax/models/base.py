"""What all models have in common: their input convention, and what the trainer asks of them."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from .. import layers, losses, ops
from ..errors import FlowjaxError
from ..ops.frames import Frames
from ..ops.types import FeatureMap
from .output import FlowOutput


class FrameFeatures(NamedTuple):
    """Normalised frames, for a context encoder, and their matching features."""

    frames: Float[Array, "batch height width 3"]
    features: FeatureMap

    @classmethod
    def of(
        cls, encoder: layers.Encoder, frames: Sequence[Array], dtype: DTypeLike, *, train: bool
    ) -> list["FrameFeatures"]:
        """Scales each batch to run from -1 to 1, and encodes it."""
        scaled = [(2 * batch - 1).astype(dtype) for batch in frames]
        return list(map(cls, scaled, layers.encode_each(encoder, *scaled, train=train)))


class EncodedFrame(struct.PyTreeNode):
    """A model's `frame_features` of a frame, or a batch, of `shape` (batch, height, width)."""

    features: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    batched: bool = struct.field(pytree_node=False)


class FlowModel(nn.Module):
    """The base of all models: it checks, converts and pads frames, and crops the result.

    A subclass implements `estimate`, and may implement `frame_features`.

    Attributes:
        iterations: refinement steps. The same variables serve any number.
        dtype: the type of convolutions and matrix products. Parameters and flow stay float32.
        rematerialise: recompute activations in the backward pass: less memory, more time.
    """

    iterations: int = 12
    dtype: DTypeLike = jnp.float32
    rematerialise: bool = False

    stride: ClassVar[int] = 8  # A cell of the coarse grid. Frames are padded to its multiples.
    has_weights: ClassVar[bool] = True
    takes_initial_flow: ClassVar[bool] = True
    starts_from_zero: ClassVar[bool] = True  # Otherwise `estimate` may get None as initial flow.
    follows_raft_protocol: ClassVar[bool] = True  # In evaluation's iterations and padding.
    cascades_by_default: ClassVar[bool] = False  # On large frames, where that is known to help.

    def __post_init__(self) -> None:
        if not isinstance(self.iterations, int) or self.iterations < 1:
            raise FlowjaxError(f"iterations must be 1 or more, but is {self.iterations!r}.")
        super().__post_init__()

    @nn.nowrap
    def check_choices(self, **choices: tuple[Any, ...]) -> None:
        """Raises unless each named field has one of its values."""
        for option, values in choices.items():
            value = getattr(self, option)
            if value not in values or isinstance(value, float):
                raise FlowjaxError(f"{option} must be one of {values}, but is {value!r}.")

    @nn.nowrap
    def check_takes_initial_flow(self) -> None:
        if not self.takes_initial_flow:
            raise FlowjaxError(
                f"{type(self).__name__} takes no initial flow, so it has no warm start or cascade."
            )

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
        size = self.working_size(shape[1], shape[2], train=train)
        resized = (ops.resize(batch, size, antialias=False) for batch in batches)
        with ops.reverse_mode_only(train):
            padded = map(self.padding_for(*size).pad, resized)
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
        # Made from the features, the zeros are sharded like them, as the scan's carry has to be.
        zeros = jnp.zeros_like(jax.tree.leaves(first)[0], jnp.float32, grid)
        flow = zeros if self.takes_initial_flow and self.starts_from_zero else None
        if initial_flow is not None:
            self.check_takes_initial_flow()
            if initial_flow.shape != expected:
                raise FlowjaxError(
                    f"initial_flow must have the shape of coarse_flow, {expected}, "
                    f"but has {initial_flow.shape}."
                )
            flow = zeros + jnp.asarray(initial_flow, jnp.float32)

        with ops.reverse_mode_only(train):
            output = self.estimate(
                first.features, second.features, flow, all_predictions=all_predictions, train=train
            )
        output = output.crop(self.padding_for(*self.working_size(height, width, train=train)))
        output = output.resize((height, width), antialias=False)
        return output if first.batched else output.select(0)

    @nn.nowrap
    def working_size(self, height: int, width: int, *, train: bool = False) -> tuple[int, int]:
        """What frames are resized to, before any padding."""
        return height, width

    @nn.nowrap
    def padding_for(
        self, height: int, width: int, mode: ops.PaddingMode = "centred"
    ) -> ops.Padding:
        return ops.Padding.to_multiple(height, width, self.stride, mode)

    @nn.nowrap
    def grid_for(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of `coarse_flow` for frames of this size."""
        size = self.working_size(height, width)
        rows, columns = self.padding_for(*size).padded_size(*size)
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
        initial_flow: Any,
        /,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        """The model itself, on the `frame_features` and a flow of (batch, rows, columns, 2)."""
        raise NotImplementedError

    @nn.nowrap
    def training_loss(
        self,
        output: FlowOutput,
        truth: Float[Array, "batch height width 2"],
        supervised: Bool[Array, "batch height width"],
        gamma: float,
    ) -> Float[Array, ""]:
        """Of a call with `all_predictions`, on the `supervised` pixels. By default, RAFT's."""
        predictions = output.flow[None] if output.predictions is None else output.predictions
        return losses.sequence_loss(predictions, truth, supervised, gamma=gamma, max_flow=jnp.inf)

    @nn.nowrap
    def training_stages(self, height: int, width: int) -> list["FlowModel"]:
        """For training level by level: modules that take these variables, in their order."""
        raise FlowjaxError(f"{type(self).__name__} cannot be trained level by level.")

    @nn.nowrap
    def constrain_update(self, before: Any, after: Any) -> Any:
        """The parameters that a training step ends with, given the optimiser's."""
        return after
