"""Recurrent refinement of flow: one scan, so compile time does not grow with the iterations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from .. import ops
from ..ops.correlation import Kept
from ..ops.types import FeatureMap
from .conv import COSTLY, recomputed
from .convnext import ConvNextUnit
from .gru import ConvGRU
from .heads import CoarseFlow, FineFlow

Owner = TypeVar("Owner", bound=nn.Module)
Carry = TypeVar("Carry")
_Carry = tuple[FeatureMap, CoarseFlow, Kept | None]

# At 1080p, keeping the convolutions for the backward pass would overflow a 12 GB device.
_REMATERIALISE_ABOVE_CELLS = 2**14


def iterate(
    owner: Owner,
    step: Callable[[Owner, Carry], tuple[Carry, Any]],
    carry: Carry,
    *,
    iterations: int,
    dtype: DTypeLike,
    train: bool,
    rematerialise: bool,
) -> tuple[Carry, Any]:
    """Scans `step(owner, carry)` with the same parameters, and stacks its second results."""

    def body(owner: Owner, carry: Carry, _: None) -> tuple[Carry, Any]:
        return step(owner, carry)

    scan = nn.scan(
        recomputed(body, train=train, everything=rematerialise, prevent_cse=False),
        variable_broadcast="params",
        split_rngs={"params": False},
        length=iterations,
        check_constancy_invariants=owner.is_initializing(),  # It traces the step a second time.
    )
    if not train and not owner.is_initializing():
        # One cast of the weights, not one per iteration. Training keeps the casts inside, so
        # that the iterations' gradients add up in float32.
        cast = functools.partial(jax.tree.map, lambda weight: weight.astype(dtype))
        scan = nn.map_variables(scan, "params", cast)
    return scan(owner, carry, None)


class UpdateBlock(nn.Module):
    """Updates a state from correlation scores, and corrects the flow from that state.

    Channels of the head beyond (u, v) replace those of the flow, and are upsampled with it.
    """

    motion_encoder: nn.Module
    grus: Sequence[ConvGRU | ConvNextUnit]
    flow_head: nn.Module
    upsampler: nn.Module

    def context_terms(self, context: FeatureMap) -> list[Any]:
        return [gru.context_terms(context) for gru in self.grus]

    def update(
        self, state: FeatureMap, flow: CoarseFlow, scores: FeatureMap, context_terms: list[Any]
    ) -> tuple[FeatureMap, CoarseFlow]:
        motion = self.motion_encoder(checkpoint_name(scores, COSTLY), flow[..., :2])
        for gru, terms in zip(self.grus, context_terms, strict=True):
            state = gru(state, motion, terms)
        change = self.flow_head(state)
        return state, jnp.concatenate([flow[..., :2] + change[..., :2], change[..., 2:]], axis=-1)


class Refinement(UpdateBlock):
    """Looks up scores at the current flow, and updates it, repeatedly."""

    rematerialise: bool = False  # Recompute each iteration in the backward pass, to save memory.

    def __call__(
        self,
        lookup: Callable[[Float[Array, "batch height width 2"]], FeatureMap],
        state: FeatureMap,
        context: FeatureMap,
        flow: CoarseFlow,
        *,
        iterations: int,
        train: bool = False,
        all_predictions: bool = False,
    ) -> tuple[FineFlow, CoarseFlow, Float[Array, "iterations batch _height _width _n"] | None]:
        """Returns the last flow, upsampled and coarse, and on request every iteration's.

        `lookup`, such as an `ops.BatchLookup`, maps each pixel's (x, y) target in frame 2 to its
        scores. `train` detaches the flow between iterations.
        """
        grid, context_terms = ops.pixel_grid(*flow.shape[1:3]), self.context_terms(context)
        large = flow.shape[1] * flow.shape[2] > _REMATERIALISE_ABOVE_CELLS
        # Recomputing would store the kept products of every iteration.
        storing = train or self.rematerialise
        tiles = lookup if isinstance(lookup, ops.BatchLookup) and not storing else None

        def step(layers: "Refinement", carry: _Carry) -> tuple[_Carry, FineFlow | None]:
            state, flow, kept = carry
            if train:
                flow = jax.lax.stop_gradient(flow)
            targets = grid + flow[..., :2]
            scores, kept = tiles.reusing(kept, targets) if tiles else (lookup(targets), None)
            state, flow = layers.update(state, flow, scores, context_terms)
            prediction = layers.upsampler(flow, state) if all_predictions else None
            return (state, flow, kept), prediction

        (state, flow, _), predictions = iterate(
            self,
            step,
            (state, flow, tiles.nothing_kept() if tiles else None),
            iterations=iterations,
            dtype=context.dtype,
            train=train,
            rematerialise=self.rematerialise or (train and large),
        )
        fine_flow = self.upsampler(flow, state) if predictions is None else predictions[-1]
        return fine_flow, flow, predictions
