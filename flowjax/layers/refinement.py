"""Recurrent refinement of flow: one scan, so compile time does not grow with the iterations."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from .. import ops
from ..ops.correlation import Kept
from ..ops.types import FeatureMap
from .conv import COSTLY, recomputed
from .gru import ConvGRU
from .heads import CoarseFlow, FineFlow

_Carry = tuple[FeatureMap, CoarseFlow, Kept | None]


class Refinement(nn.Module):
    """Looks up scores at the current flow, updates a state, and corrects the flow, repeatedly."""

    motion_encoder: nn.Module
    grus: Sequence[ConvGRU]
    flow_head: nn.Module
    upsampler: nn.Module
    rematerialise: bool = False  # Recompute each iteration in the backward pass, to save memory.

    def __call__(
        self,
        lookup: ops.BatchLookup,
        state: FeatureMap,
        context: FeatureMap,
        flow: CoarseFlow,
        *,
        iterations: int,
        train: bool = False,
        all_predictions: bool = False,
    ) -> tuple[FineFlow, CoarseFlow, Float[Array, "iterations batch _height _width 2"] | None]:
        """Returns the last flow, upsampled and coarse, and on request every iteration's.

        `train` detaches the flow between iterations.
        """
        grid = ops.pixel_grid(*flow.shape[1:3])
        context_terms = [gru.context_terms(context) for gru in self.grus]

        def step(layers: "Refinement", carry: _Carry, _: None) -> tuple[_Carry, FineFlow | None]:
            state, flow, kept = carry
            if train:
                flow = jax.lax.stop_gradient(flow)
            scores, products = lookup.reusing(kept, grid + flow)
            motion = layers.motion_encoder(checkpoint_name(scores, COSTLY), flow)
            for gru, terms in zip(layers.grus, context_terms, strict=True):
                state = gru(state, motion, terms)
            flow = flow + layers.flow_head(state)
            prediction = layers.upsampler(flow, state) if all_predictions else None
            return (state, flow, kept and products), prediction

        scan = nn.scan(
            recomputed(step, train=train, everything=self.rematerialise, prevent_cse=False),
            variable_broadcast="params",
            split_rngs={"params": False},
            length=iterations,
            check_constancy_invariants=self.is_initializing(),  # It traces the step a second time.
        )
        if not train and not self.is_initializing():
            # One cast of the weights, not one per iteration. Training keeps the casts inside, so
            # that the iterations' gradients add up in float32.
            cast = functools.partial(jax.tree.map, lambda weight: weight.astype(context.dtype))
            scan = nn.map_variables(scan, "params", cast)
        # Recomputing would store the kept products of every iteration.
        kept = None if train or self.rematerialise else lookup.nothing_kept()
        (state, flow, _), predictions = scan(self, (state, flow, kept), None)
        fine_flow = self.upsampler(flow, state) if predictions is None else predictions[-1]
        return fine_flow, flow, predictions
