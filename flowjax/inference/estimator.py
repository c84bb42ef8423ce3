"""A model with its weights, ready to call."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from .. import ops
from ..errors import FlowjaxError, unknown_name
from ..io import PathLike
from ..models import FlowModel, FlowOutput, with_options
from ..ops.frames import Frames
from ..weights import Variables, load_weights
from .compilation import apply_compiled

_DTYPES = ("float32", "bfloat16")
CoarseFlow = Float[np.ndarray | Array, "*batch rows columns 2"]


@dataclass(frozen=True, eq=False)
class Estimator:
    """Two frames in, flow out. `load` makes one.

    Attributes:
        model, variables: the Flax module and its pytree, for the caller's own `jit` or `grad`.
        weights: where the variables came from, for reports.
        iterations: the count that the caller chose, if any. Evaluation then keeps it.
    """

    model: FlowModel
    variables: Variables = field(repr=False)
    weights: str | None = None
    iterations: int | None = None

    def __call__(
        self, frame1: Frames, frame2: Frames, *, initial_flow: CoarseFlow | None = None
    ) -> Float[np.ndarray | Array, "*batch height width 2"]:
        """Flow from `frame1` to `frame2`: a JAX array for JAX frames, otherwise a NumPy array."""
        return self.run(frame1, frame2, initial_flow=initial_flow).flow

    def run(
        self,
        frame1: Frames,
        frame2: Frames,
        *,
        initial_flow: CoarseFlow | None = None,
        all_predictions: bool = False,
    ) -> FlowOutput:
        """Like a call, with the model's whole output."""
        apply = functools.partial(
            apply_compiled, self.model, self.variables, all_predictions=all_predictions
        )
        if isinstance(frame1, jax.Array) and isinstance(frame2, jax.Array):
            ops.check_frames(frame1, frame2)
            return apply(frame1, frame2, initial_flow)  # Padding is part of the one program.

        padding, frames1, frames2 = self.prepare(frame1, frame2)
        batched = frame1.ndim == 4
        if initial_flow is not None and not batched:
            initial_flow = initial_flow[None]
        output = apply(frames1, frames2, initial_flow)
        if not isinstance(output.flow, jax.core.Tracer):
            output = jax.tree.map(np.array, output)
        output = output.crop(padding)
        return output if batched else output.select(0)

    def prepare(
        self, frame1: Frames, frame2: Frames, padding: ops.PaddingMode = "centred"
    ) -> tuple[ops.Padding, Any, Any]:
        """Checked, padded RGB batches. Padded here, nearby sizes share a compiled program."""
        for frame in (frame1, frame2):
            if not isinstance(frame, np.ndarray | jax.Array):
                raise FlowjaxError(
                    f"Expected frames as NumPy or JAX arrays, but got {type(frame).__name__}. "
                    "flowjax.read_image(path) reads one from a file."
                )
        ops.check_frames(frame1, frame2)
        frames: list[Any] = [ops.to_rgb_batch(frame) for frame in (frame1, frame2)]
        frames = [f.astype(np.float32) if f.dtype == np.float64 else f for f in frames]
        _, height, width, _ = frames[0].shape
        margins = ops.Padding.to_multiple(height, width, self.model.stride, padding)
        return margins, margins.pad(frames[0]), margins.pad(frames[1])

    def with_iterations(self, iterations: int) -> "Estimator":
        model = with_options(self.model, iterations=iterations)
        return dataclasses.replace(self, model=model, iterations=iterations)


def load(
    model: str | FlowModel | None = None,
    weights: PathLike | None = None,
    *,
    iterations: int | None = None,
    dtype: DTypeLike | None = None,
    allow_untrained: bool = False,
    **options: Any,
) -> Estimator:
    """Builds an estimator.

    Args:
        model: a name from `flowjax models`, or a module. By default, the one that the weights are
            for; without weights either, "raft".
        weights: a checkpoint's name, a flowjax or PyTorch file, a run folder, or "random".
            By default, the model's published checkpoint, which is downloaded once.
        iterations: refinement steps. By default 12, and in evaluation each benchmark's own count.
        dtype: "float32" (the default) or "bfloat16", for convolutions and matrix products.
        allow_untrained: accept weights that leave part of the model untrained.
        **options: fields of the model, such as `strips=4`.
    """
    if iterations is not None:
        options["iterations"] = iterations
    if dtype is not None:
        name = dtype if isinstance(dtype, str) else jnp.dtype(dtype).name
        if name not in _DTYPES:
            raise unknown_name("dtype", name, _DTYPES)
        options["dtype"] = getattr(jnp, name)
    module, variables, source = load_weights(
        model, weights, options, allow_untrained=allow_untrained
    )
    return Estimator(module, jax.device_put(variables), source, iterations)
