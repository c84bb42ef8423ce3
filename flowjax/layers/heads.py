"""Heads that read flow from the GRU's state."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import ops
from ..ops.types import FeatureMap
from .conv import Conv

# (u, v), and whatever else a model predicts with them.
CoarseFlow = Float[Array, "batch height width _channels"]
FineFlow = Float[Array, "batch fine_height fine_width _channels"]


class FlowHead(nn.Module):
    """Predicts a change of the flow, in float32."""

    width: int = 256
    outputs: int = 2

    @nn.compact
    def __call__(self, state: FeatureMap) -> CoarseFlow:
        hidden = nn.relu(Conv(self.width, 3, name="hidden")(state))
        return Conv(self.outputs, 3, name="output")(hidden).astype(jnp.float32)


class ConvexUpsampler(nn.Module):
    """Upsamples flow with weights that it predicts from the state."""

    factor: int = 8
    width: int = 256

    @nn.compact
    def __call__(self, flow: CoarseFlow, state: FeatureMap) -> FineFlow:
        hidden = nn.relu(Conv(self.width, 3, name="hidden")(state))
        logits = Conv(9 * self.factor**2, 1, name="output")(hidden)
        return ops.upsample_convex(flow, 0.25 * logits)  # Checkpoints depend on the quarter.


class BilinearUpsampler(nn.Module):
    """Upsamples flow without parameters."""

    factor: int = 8

    def __call__(self, flow: CoarseFlow, state: FeatureMap) -> FineFlow:
        return ops.upsample_bilinear(flow, self.factor)
