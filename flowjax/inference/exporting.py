"""A model and its weights as StableHLO, which runs without flowjax."""

import jax
import numpy as np
from jaxtyping import Array, Float, Shaped

from ..errors import FlowjaxError, unknown_name
from ..io.limits import check_pixels
from .estimator import Estimator

PLATFORMS = ("cpu", "cuda", "tpu")
FRAME_TYPES = ("uint8", "uint16", "float32")


def export(
    estimator: Estimator, height: int, width: int, *, frame_type: str = "uint8"
) -> jax.export.Exported:
    """A function of two (batch, height, width, 3) arrays that returns their flow, for any batch.

    It holds the weights, and runs on CPUs, CUDA and TPUs. `.serialize()` gives a file's content.
    """
    if frame_type not in FRAME_TYPES:
        raise unknown_name("frame type", frame_type, FRAME_TYPES)
    if min(height, width) < 1:
        raise FlowjaxError(f"The height and width must be 1 or more, but are {height}x{width}.")
    check_pixels(height, width)
    weights = jax.tree.map(np.asarray, estimator.variables)

    # The ops choose their forms by size, which a symbolic batch would leave open.
    @jax.vmap
    def flow(
        frame1: Shaped[Array, "height width 3"], frame2: Shaped[Array, "height width 3"]
    ) -> Float[Array, "height width 2"]:
        # XLA would otherwise transform the kernels while it compiles, in a slow interpreter.
        variables = jax.lax.optimization_barrier(weights)
        return estimator.procedure.pair(variables, frame1, frame2)[0].flow

    shape = jax.export.symbolic_shape(f"batch, {height}, {width}, 3")
    frames = jax.ShapeDtypeStruct(shape, frame_type)
    return jax.export.export(jax.jit(flow), platforms=PLATFORMS)(frames, frames)
