"""RAFT: Teed and Deng, "Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import layers, ops
from ..layers.conv import Norm
from ..ops.correlation import CorrelationForm, check_form
from ..ops.types import FeatureMap
from .base import FlowModel, FrameFeatures
from .output import FlowOutput


@dataclass(frozen=True)
class _Architecture:
    encoder_widths: tuple[int, ...]
    bottleneck: bool
    context_norm: Norm
    features: int
    state: int
    context: int
    radius: int
    score_widths: tuple[int, ...]
    flow_widths: tuple[int, ...]
    motion: int
    gru_sizes: tuple[tuple[int, int], ...]
    head: int
    convex_upsampling: bool


_LARGE = _Architecture(
    encoder_widths=(64, 96, 128),
    bottleneck=False,
    context_norm="batch",
    features=256,
    state=128,
    context=128,
    radius=4,
    score_widths=(256, 192),
    flow_widths=(128, 64),
    motion=128,
    gru_sizes=((1, 5), (5, 1)),
    head=256,
    convex_upsampling=True,
)
_SMALL = _Architecture(
    encoder_widths=(32, 64, 96),
    bottleneck=True,
    context_norm="none",
    features=128,
    state=96,
    context=64,
    radius=3,
    score_widths=(96,),
    flow_widths=(64, 32),
    motion=82,
    gru_sizes=((3, 3),),
    head=128,
    convex_upsampling=False,
)


class RAFT(FlowModel):
    """All-pairs correlation at 1/8 resolution, refined by a convolutional GRU.

    Attributes:
        small: the paper's model of 1.0 million parameters, instead of 5.3 million.
        freeze_batch_norm: keep the stored statistics in training too, as fine-tuning does.
        correlation: "dense", "tiled" (the same scores in linear memory), or "auto" to pick by size.
    """

    small: bool = False
    freeze_batch_norm: bool = False
    correlation: CorrelationForm = "auto"

    cascades_by_default: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_form(self.correlation)
        super().__post_init__()

    @property
    def architecture(self) -> _Architecture:
        return _SMALL if self.small else _LARGE

    def setup(self) -> None:
        sizes = self.architecture
        encoder = functools.partial(
            layers.Encoder,
            widths=sizes.encoder_widths,
            bottleneck=sizes.bottleneck,
            freeze_batch_norm=self.freeze_batch_norm,
            rematerialise=self.rematerialise,
        )
        self.feature_encoder = encoder(sizes.features, norm="instance")
        self.context_encoder = encoder(sizes.state + sizes.context, norm=sizes.context_norm)
        self.refinement = layers.Refinement(
            self.make_motion_encoder(),
            [layers.ConvGRU(sizes.state, sizes.context + sizes.motion, s) for s in sizes.gru_sizes],
            layers.FlowHead(sizes.head),
            layers.ConvexUpsampler() if sizes.convex_upsampling else layers.BilinearUpsampler(),
            self.rematerialise,
        )

    @nn.nowrap
    def make_motion_encoder(self) -> layers.MotionEncoder:
        sizes = self.architecture
        return layers.MotionEncoder(sizes.score_widths, sizes.flow_widths, sizes.motion)

    def correlation_weights(self) -> Float[Array, "strips strips"] | None:
        return None

    def initial_state(self, encoded: FeatureMap) -> FeatureMap:
        return jnp.tanh(encoded)

    def frame_features(
        self, *frames: Float[Array, "batch height width 3"], train: bool
    ) -> list[FrameFeatures]:
        return FrameFeatures.of(self.feature_encoder, frames, self.dtype, train=train)

    def estimate(
        self,
        first: FrameFeatures,
        second: FrameFeatures,
        initial_flow: Float[Array, "batch rows columns 2"],
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        sizes = self.architecture
        encoded = self.context_encoder(first.frames, train=train)
        state, context = jnp.split(encoded, [sizes.state], axis=-1)
        lookup = ops.BatchLookup.of(
            first.features,
            second.features,
            self.correlation_weights(),
            radius=sizes.radius,
            form=self.correlation,
        )
        flow, coarse_flow, predictions = self.refinement(
            lookup,
            self.initial_state(state),
            nn.relu(context),
            initial_flow,
            iterations=self.iterations,
            train=train,
            all_predictions=all_predictions,
        )
        return FlowOutput(flow, predictions, coarse_flow)
