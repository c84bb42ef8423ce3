"""DIP's rounds of propagation and local search, at one resolution."""

import functools
from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import ops
from ..ops.types import FeatureMap
from .gru import ConvGRU
from .heads import CoarseFlow, ConvexUpsampler, FineFlow, FlowHead
from .motion import MotionEncoder
from .refinement import UpdateBlock, iterate

Propagation = Literal["inverse", "per-neighbour", "forward", "off"]
_Carry = tuple[FeatureMap, CoarseFlow]


class PatchMatch(nn.Module):
    """Two update blocks that take turns on one state. `models.DIP` explains the attributes."""

    propagation: Propagation = "inverse"
    neighbours: int = 4
    search_radius: int = 2
    rematerialise: bool = False

    def setup(self) -> None:
        self.propagate = UpdateBlock(
            MotionEncoder((96,), (64, 32), 96, flow_kernel=5),
            [ConvGRU(128, 224)],
            FlowHead(128),
            ConvexUpsampler(4),
        )
        self.search = UpdateBlock(
            MotionEncoder((64, 128), (64, 64), 128, flow_kernel=5),
            [ConvGRU(128, 256, size) for size in ((1, 5), (5, 1))],
            FlowHead(256),
            ConvexUpsampler(4),
        )

    @nn.nowrap
    def _scorers(
        self, first: FeatureMap, second: FeatureMap
    ) -> dict[str, Callable[..., FeatureMap]]:
        """For each block in use, a function from the flow to its scores."""

        def bind(
            function: Callable[..., Array], other: Array, **options: int
        ) -> Callable[..., Array]:
            return functools.partial(jax.vmap(functools.partial(function, **options)), first, other)

        scorers = {}
        if self.propagation == "forward":
            scorers["propagate"] = bind(ops.forward_propagation, second, neighbours=self.neighbours)
        elif self.propagation != "off":
            options = {"neighbours": self.neighbours, "mixed": self.propagation == "inverse"}
            stack = jax.vmap(lambda one: ops.stack_neighbours(one, **options))(second)  # type: ignore[arg-type]
            scorers["propagate"] = bind(ops.inverse_propagation, stack)
        if self.search_radius:
            scorers["search"] = bind(ops.local_search, second, radius=self.search_radius)
        return scorers

    def __call__(
        self,
        first: FeatureMap,
        second: FeatureMap,
        state: FeatureMap,
        context: FeatureMap,
        flow: CoarseFlow,
        *,
        iterations: int,
        train: bool = False,
        all_predictions: bool = False,
    ) -> tuple[FineFlow, CoarseFlow, Float[Array, "steps batch _height _width 2"] | None]:
        """Returns the last flow, four times finer and as it is, and on request every block's."""
        scorers = self._scorers(first, second)
        terms = {name: getattr(self, name).context_terms(context) for name in scorers}

        def one_round(layers: "PatchMatch", carry: _Carry) -> tuple[_Carry, Array | None]:
            (state, flow), predictions = carry, []
            for name, score in scorers.items():
                block = getattr(layers, name)
                flow = jax.lax.stop_gradient(flow) if train else flow
                state, flow = block.update(state, flow, score(flow), terms[name])
                if all_predictions or layers.is_initializing():
                    predictions.append(block.upsampler(flow, state))
            return (state, flow), jnp.stack(predictions) if all_predictions else None

        (state, flow), predictions = iterate(
            self,
            one_round,
            (state, flow),
            iterations=iterations,
            dtype=context.dtype,
            train=train,
            rematerialise=self.rematerialise,
        )
        if predictions is None:
            return getattr(self, list(scorers)[-1]).upsampler(flow, state), flow, None
        return predictions[-1, -1], flow, predictions.reshape(-1, *predictions.shape[2:])
