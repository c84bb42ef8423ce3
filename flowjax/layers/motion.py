"""The motion encoder: correlation scores and the current flow in, the GRU's input out."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

from ..ops.types import FeatureMap
from .conv import Conv


class FineGrainedFlow(nn.Module):
    """Region-weighted RAFT's parallel 3x3 convolutions of the flow, before their ReLU."""

    widths: tuple[int, ...] = (32, 20, 12)
    dilations: tuple[int, ...] = (1, 1, 1)
    initializer: Initializer | None = None

    @nn.compact
    def __call__(self, flow: Float[Array, "batch height width 2"]) -> FeatureMap:
        branches = list(zip(self.widths, self.dilations, strict=True))
        if len(set(self.dilations)) == 1:  # The same function as one wide convolution.
            branches = [(sum(self.widths), self.dilations[0])]
        init = self.initializer
        convs = (
            Conv(width, 3, dilation=dilation, kernel_init=init, bias_init=init, name=f"branch{i}")
            for i, (width, dilation) in enumerate(branches, 1)
        )
        return jnp.concatenate([conv(flow) for conv in convs], axis=-1)


class MotionEncoder(nn.Module):
    """Encodes scores and flow apart, fuses them, and appends the flow itself.

    Attributes:
        score_widths: a 1x1 convolution, then 3x3 ones.
        flow_widths: a `flow_kernel` convolution, then 3x3 ones. Empty leaves it to `flow_branch`.
        features: output channels, the flow's two included.
        score_branch, flow_branch: optional modules, added to each path before its last ReLU.
    """

    score_widths: tuple[int, ...] = (256, 192)
    flow_widths: tuple[int, ...] = (128, 64)
    features: int = 128
    score_branch: nn.Module | None = None
    flow_branch: nn.Module | None = None
    flow_kernel: int = 7

    @nn.compact
    def __call__(
        self, scores: FeatureMap, flow: Float[Array, "batch height width 2"]
    ) -> FeatureMap:
        flow = flow.astype(scores.dtype)
        paths = [
            self._path("scores", scores, self.score_widths, 1, self.score_branch),
            self._path("flow", flow, self.flow_widths, self.flow_kernel, self.flow_branch),
        ]
        fused = Conv(self.features - 2, 3, name="fuse")(jnp.concatenate(paths, axis=-1))
        return jnp.concatenate([nn.relu(fused), flow], axis=-1)

    @nn.nowrap
    def _path(
        self,
        name: str,
        x: FeatureMap,
        widths: tuple[int, ...],
        first_size: int,
        branch: nn.Module | None,
    ) -> FeatureMap:
        terms = [] if branch is None else [branch(x)]
        if widths:
            x = Conv(widths[0], first_size, name=f"{name}1")(x)
            for number, width in enumerate(widths[1:], 2):
                x = Conv(width, 3, name=f"{name}{number}")(nn.relu(x))
            terms.append(x)
        return nn.relu(sum(terms[1:], terms[0]))
