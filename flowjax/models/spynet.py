"""SPyNet: Ranjan and Black, "Optical Flow Estimation using a Spatial Pyramid Network", 2017."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .. import layers, losses, ops
from ..layers.conv import recomputed
from ..layers.heads import CoarseFlow
from ..ops.types import FeatureMap
from .base import FlowModel
from .output import FlowOutput

LEVELS = 6
_MULTIPLE = 2 ** (LEVELS - 1)
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class _Level(nn.Module):
    """Warps frame 2 by the flow so far, and corrects that flow with five 7x7 convolutions."""

    @nn.compact
    def __call__(self, first: FeatureMap, second: FeatureMap, flow: CoarseFlow) -> CoarseFlow:
        x = jnp.concatenate([first, ops.warp(second, flow, "edge"), flow.astype(first.dtype)], -1)
        for number, width in enumerate((32, 64, 32, 16)):
            x = nn.relu(layers.Conv(width, 7, name=f"conv{number}")(x))
        return flow + layers.Conv(2, 7, name="conv4")(x)


class SPyNet(FlowModel):
    """A pyramid of residual flows, with a small network for each level. It has no iterations.

    Attributes:
        levels: from 1 to 6. By default the frames are halved until neither side is over 32.
    """

    iterations: int = 1
    levels: int | None = None

    stride: ClassVar[int] = 1
    takes_initial_flow: ClassVar[bool] = False
    follows_raft_protocol: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.check_choices(levels=(None, *range(1, LEVELS + 1)))
        super().__post_init__()

    @nn.nowrap
    def working_size(self, height: int, width: int, *, train: bool = False) -> tuple[int, int]:
        return height + -height % _MULTIPLE, width + -width % _MULTIPLE

    @nn.nowrap
    def depth(self, height: int, width: int) -> int:
        longest = max(self.working_size(height, width))
        return self.levels or 1 + sum(longest > 32 * 2**level for level in range(LEVELS - 1))

    def frame_features(
        self, *frames: Float[Array, "batch height width 3"], train: bool
    ) -> list[list[FeatureMap]]:
        """Pyramids, from the coarsest level."""
        depth = LEVELS if self.is_initializing() else self.depth(*frames[0].shape[1:3])
        normalised = ((batch - _IMAGENET_MEAN) / _IMAGENET_DEVIATION for batch in frames)
        return [
            [x.astype(self.dtype) for x in ops.mean_pyramid(b, depth)[::-1]] for b in normalised
        ]

    @nn.compact
    def residual_flows(
        self, first: list[FeatureMap], second: list[FeatureMap], *, train: bool, frozen: int = 0
    ) -> list[CoarseFlow]:
        """Each level's flow, in its own pixels. The `frozen` coarsest get no gradient."""
        make_level = recomputed(_Level, train=train, everything=self.rematerialise)
        flows: list[CoarseFlow] = []
        for level, frames in enumerate(zip(first, second, strict=True)):
            start = jnp.zeros_like(frames[0][..., :2], jnp.float32)
            if flows:
                start = ops.upsample_bilinear(flows[-1], 2)
            flow = make_level(name=f"level{level}")(*frames, start)
            flows.append(jax.lax.stop_gradient(flow) if level < frozen else flow)
        return flows

    def estimate(
        self,
        first: list[FeatureMap],
        second: list[FeatureMap],
        initial_flow: None,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        flows = self.residual_flows(first, second, train=train)
        if not all_predictions:
            return FlowOutput(flows[-1])
        return FlowOutput(
            flows[-1], jnp.stack([ops.resize_flow(f, flows[-1].shape[1:3]) for f in flows])
        )

    @nn.nowrap
    def training_loss(
        self,
        output: FlowOutput,
        truth: Float[Array, "batch height width 2"],
        supervised: Bool[Array, "batch height width"],
        gamma: float,
    ) -> Float[Array, ""]:
        return losses.endpoint_loss(output.flow, truth, supervised, max_flow=jnp.inf)

    @nn.nowrap
    def training_stages(self, height: int, width: int) -> list[FlowModel]:
        options = {"dtype": self.dtype, "rematerialise": self.rematerialise, "levels": self.levels}
        return [_Stage(level=level, **options) for level in range(self.depth(height, width))]  # type: ignore[arg-type]


class _Stage(SPyNet):
    """The pyramid up to one level, of which only that level learns."""

    level: int = 0

    def estimate(
        self,
        first: list[FeatureMap],
        second: list[FeatureMap],
        initial_flow: None,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        used = slice(self.level + 1)
        flow = self.residual_flows(first[used], second[used], train=train, frozen=self.level)[-1]
        return FlowOutput(ops.resize_flow(flow, first[-1].shape[1:3]), coarse_flow=flow)

    @nn.nowrap
    def training_loss(
        self,
        output: FlowOutput,
        truth: Float[Array, "batch height width 2"],
        supervised: Bool[Array, "batch height width"],
        gamma: float,
    ) -> Float[Array, ""]:
        """At the level's own size, against the mean of the known vectors around each pixel."""
        assert output.coarse_flow is not None
        size, known = output.coarse_flow.shape[1:3], supervised[..., None]
        share = ops.resize(known.astype(jnp.float32), size)
        target = ops.resize_flow(jnp.where(known, truth, 0), size) / jnp.maximum(share, 1e-3)
        return losses.endpoint_loss(
            output.coarse_flow, target, share[..., 0] > 1e-3, max_flow=jnp.inf
        )

    @nn.nowrap
    def constrain_update(self, before: Any, after: Any) -> Any:
        """Coarser levels stay as they are. Finer ones copy this one, and later start from it."""
        own = after[f"level{self.level}"]
        return before | {f"level{level}": own for level in range(self.level, LEVELS)}
