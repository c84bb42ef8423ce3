"""S2F-IF as a model, for the estimator."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ... import ops
from ..base import FlowModel
from ..output import FlowOutput
from .grid import STEP, on_grid
from .rounds import slow_to_fast
from .settings import PRESETS
from .specks import remove_specks
from .variational import refine


class S2F(FlowModel):
    """Matching at the frames' own resolution, from slow to fast. It is float32, with no gradient.

    Attributes:
        iterations: rounds.
        preset: "default", "sintel", "kitti" or "small-motion".
        refine: end with variational refinement.
    """

    iterations: int = 3
    preset: str = "default"
    refine: bool = True

    stride: ClassVar[int] = STEP
    follows_raft_protocol: ClassVar[bool] = False
    has_weights: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.check_choices(preset=tuple(PRESETS), refine=(False, True))
        object.__setattr__(self, "dtype", jnp.float32)
        super().__post_init__()

    def estimate(
        self,
        frames1: Float[Array, "batch height width 3"],
        frames2: Float[Array, "batch height width 3"],
        initial_flow: Float[Array, "batch rows columns 2"],
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        settings = PRESETS[self.preset]

        def one_pair(frames: Array, start: Array) -> FlowOutput:
            start = ops.resize_flow(start, frames.shape[1:3])
            flows, matched, occluded = slow_to_fast(frames, self.iterations, settings, start)
            flow = flows[-1]
            if self.refine:
                flow = refine(
                    frames[0], frames[1], flow, ~occluded[-1], iterations=settings.refinements
                )
            flow = remove_specks(flow)
            coarse_flow = jax.vmap(on_grid, -1, -1)(flow) / STEP
            predictions = flows.at[-1].set(flow) if all_predictions else None
            return FlowOutput(
                flow, predictions, coarse_flow, matched=matched[-1], occluded=occluded[-1]
            )

        inputs = jax.lax.stop_gradient((jnp.stack([frames1, frames2], axis=1), initial_flow))
        output = jax.vmap(one_pair)(*inputs)
        return output.replace(
            predictions=jax.tree.map(lambda x: x.swapaxes(0, 1), output.predictions)
        )
