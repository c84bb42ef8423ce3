"""Recurrent refinement of flow: one scan, so compile time does not grow with the iterations."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from .. import ops
from ..ops.types import FeatureMap
from .gru import ConvGRU
from .heads import CoarseFlow, FineFlow

_Carry = tuple[FeatureMap, CoarseFlow]


class Refinement(nn.Module):
    """Looks up scores at the current flow, updates a state, and corrects the flow, repeatedly."""

    motion_encoder: nn.Module
    grus: Sequence[ConvGRU]
    flow_head: nn.Module
    upsampler: nn.Module

    def __call__(
        self,
        lookup: Callable[[Float[Array, "batch height width 2"]], FeatureMap],
        state: FeatureMap,
        context: FeatureMap,
        flow: CoarseFlow,
        *,
        iterations: int,
        detach_flow: bool = False,
        all_predictions: bool = False,
    ) -> tuple[FineFlow, CoarseFlow, Float[Array, "iterations batch _height _width 2"] | None]:
        """Returns the last flow, upsampled and coarse, and on request every iteration's.

        `lookup` maps each pixel's (x, y) target in frame 2 to its correlation scores.
        """
        grid = ops.pixel_grid(*flow.shape[1:3])
        context_terms = [gru.context_terms(context) for gru in self.grus]

        def step(layers: "Refinement", carry: _Carry, _: None) -> tuple[_Carry, FineFlow | None]:
            state, flow = carry
            if detach_flow:
                flow = jax.lax.stop_gradient(flow)
            motion = layers.motion_encoder(lookup(grid + flow), flow)
            for gru, terms in zip(layers.grus, context_terms, strict=True):
                state = gru(state, motion, terms)
            flow = flow + layers.flow_head(state)
            return (state, flow), layers.upsampler(flow, state) if all_predictions else None

        scan = nn.scan(
            step, variable_broadcast="params", split_rngs={"params": False}, length=iterations
        )
        (state, flow), predictions = scan(self, (state, flow), None)
        fine_flow = self.upsampler(flow, state) if predictions is None else predictions[-1]
        return fine_flow, flow, predictions
