"""SEA-RAFT: Wang, Lipson and Deng, "Simple, Efficient, Accurate RAFT for Optical Flow", 2024."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .. import layers, losses, ops
from ..errors import FlowjaxError
from ..ops.correlation import CorrelationForm, check_form
from .base import FlowModel, FrameFeatures
from .output import FlowOutput


class SEARAFT(FlowModel):
    """RAFT with ResNet encoders, a regressed first flow, ConvNeXt updates and an uncertainty.

    Attributes:
        small: ResNet-18's stages instead of ResNet-34's.
        half_size: outside training, work on frames of half the size, as the Spring weights do.
        strips: weight the correlation by 4, 6 or 8 strips, as region-weighted RAFT does.
        freeze_batch_norm, correlation: as in `RAFT`.
    """

    iterations: int = 4
    small: bool = False
    half_size: bool = False
    strips: int = 0
    freeze_batch_norm: bool = False
    correlation: CorrelationForm = "auto"

    takes_initial_flow: ClassVar[bool] = False
    follows_raft_protocol: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_form(self.correlation)
        self.check_choices(strips=(0, 4, 6, 8), half_size=(False, True))
        super().__post_init__()

    def setup(self) -> None:
        encoder = functools.partial(
            layers.Encoder,
            features=256,
            widths=(64, 128, 256),
            blocks=(2, 2, 2) if self.small else (3, 4, 6),
            norm="batch",
            freeze_batch_norm=self.freeze_batch_norm,
            rematerialise=self.rematerialise,
        )
        self.feature_encoder, self.context_encoder = encoder(), encoder()
        self.context_head = layers.Conv(256, 3)
        self.strip_weights = layers.StripWeights((2.0,) * (self.strips - 1))
        self.refinement = layers.Refinement(
            layers.MotionEncoder(),
            [layers.ConvNextUnit(), layers.ConvNextUnit()],
            layers.FlowHead(outputs=6),  # The flow, and the four values of its mixture.
            layers.ConvexUpsampler(),
            self.rematerialise,
        )

    @nn.nowrap
    def working_size(self, height: int, width: int, *, train: bool = False) -> tuple[int, int]:
        halved = self.half_size and not train
        return (max(height // 2, 1), max(width // 2, 1)) if halved else (height, width)

    def frame_features(
        self, *frames: Float[Array, "batch height width 3"], train: bool
    ) -> list[FrameFeatures]:
        return FrameFeatures.of(self.feature_encoder, frames, self.dtype, train=train)

    def estimate(
        self,
        first: FrameFeatures,
        second: FrameFeatures,
        initial_flow: None,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        both = jnp.concatenate([first.frames, second.frames], axis=-1)
        state, context = jnp.split(
            self.context_head(self.context_encoder(both, train=train)), 2, -1
        )
        weights = self.strip_weights() if self.strips else None
        regressed = self.refinement.flow_head(state)
        fine, coarse, predictions = self.refinement(
            ops.BatchLookup.of(
                first.features, second.features, weights, radius=4, form=self.correlation
            ),
            state,
            context,
            regressed,
            iterations=self.iterations,
            train=train,
            all_predictions=all_predictions,
        )
        shares, log_scales = losses.laplace_mixture(fine[..., 2:])
        uncertainty = (jnp.exp(shares) * log_scales).sum(axis=-1)
        output = FlowOutput(fine[..., :2], None, coarse[..., :2], uncertainty)
        if predictions is None:
            return output
        predictions = jnp.concatenate(
            [self.refinement.upsampler(regressed, state)[None], predictions]
        )
        return output.replace(predictions=predictions[..., :2], mixtures=predictions[..., 2:])

    @nn.nowrap
    def training_loss(
        self,
        output: FlowOutput,
        truth: Float[Array, "batch height width 2"],
        supervised: Bool[Array, "batch height width"],
        gamma: float,
    ) -> Float[Array, ""]:
        if output.predictions is None or output.mixtures is None:
            raise FlowjaxError("The loss needs the output of a call with all_predictions=True.")
        return losses.mixture_loss(
            output.predictions, output.mixtures, truth, supervised, gamma=gamma, max_flow=jnp.inf
        )


class SEARAFTLong(SEARAFT):
    """The paper's L: M's network and weights, with three times the iterations."""

    iterations: int = 12
