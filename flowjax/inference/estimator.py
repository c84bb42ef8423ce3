"""A model with its weights, ready to call."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from .. import io, ops
from ..errors import FlowjaxError, about, unknown_name
from ..io import PathLike
from ..models import FlowModel, FlowOutput, with_options
from ..ops.correlation import CorrelationForm
from ..ops.frames import Frames
from ..weights import Variables, load_weights
from .compilation import run_compiled
from .procedure import CoarseFlow, Procedure
from .results import Flow, Pending, TwoWayFlow
from .warm_start import warm_start_flow

_DTYPES = ("float32", "bfloat16")


@dataclass(frozen=True, eq=False)
class Estimator:
    """Two frames in, flow out. `load` makes one, and explains `scale` and `cascade`.

    Attributes:
        model, variables: the Flax module and its pytree, for the caller's own `jit` or `grad`.
        weights: where the variables came from, for reports.
        iterations: the count that the caller chose, if any. Evaluation then keeps it.
    """

    model: FlowModel
    variables: Variables = field(repr=False)
    weights: str | None = None
    iterations: int | None = None
    scale: float = 1.0
    cascade: bool | None = None
    procedure: Procedure = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "procedure", Procedure(self.model, self.scale, self.cascade))

    def __call__(
        self, frame1: Frames, frame2: Frames, *, initial_flow: CoarseFlow | None = None
    ) -> Flow:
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
        return self.start(frame1, frame2, initial_flow, all_predictions=all_predictions).output()

    def both_ways(self, frame1: Frames, frame2: Frames) -> TwoWayFlow:
        """Forward and backward flow with their occlusion masks. Each frame is encoded once."""
        return self.start(frame1, frame2, backward=True).two_way()

    def video(
        self,
        frames: Iterable[Frames] | PathLike,
        *,
        warm_start: bool = False,
        both_ways: bool = False,
    ) -> Iterator[Flow | TwoWayFlow]:
        """The flow from each frame to the next, as the frames arrive. Each is encoded once.

        Args:
            frames: any iterable, or the path of a video or a folder of frames.
            warm_start: start each pair from the flow of the one before.
            both_ways: yield what `both_ways` returns.
        """
        given = io.read_frames(frames) if isinstance(frames, str | os.PathLike) else frames
        for pending in self.stream(given, warm_start=warm_start, backward=both_ways):
            yield pending.two_way() if both_ways else pending.output().flow

    def start(
        self,
        frame1: Frames,
        frame2: Frames,
        initial_flow: CoarseFlow | None = None,
        *,
        all_predictions: bool = False,
        backward: bool = False,
    ) -> Pending:
        """Sets the device to work on a pair, and returns at once."""
        padding, batched = None, True
        if isinstance(frame1, jax.Array) and isinstance(frame2, jax.Array):
            ops.check_frames(frame1, frame2)  # Their padding is part of the one program.
        else:
            batched = np.ndim(frame1) == 4
            padding, frame1, frame2 = self.prepare(frame1, frame2)
            if initial_flow is not None and not batched:
                initial_flow = initial_flow[None]
        arguments = self.variables, frame1, frame2, initial_flow
        flags: dict[str, Any] = {"all_predictions": all_predictions, "backward": backward}
        return Pending(
            run_compiled(Procedure.pair, self.procedure, *arguments, **flags), padding, batched
        )

    def stream(
        self,
        frames: Iterable[Frames],
        *,
        warm_start: bool = False,
        backward: bool = False,
        previous_flow: CoarseFlow | None = None,
    ) -> Iterator[Pending]:
        """`start` for each frame and the next. `previous_flow` carries a warm start on."""
        if warm_start:
            self.model.check_takes_initial_flow()
        last, encoded = None, None
        for number, frame in enumerate(frames):
            if isinstance(frame, np.ndarray):
                frame = frame.copy()  # A camera's loop reuses its buffer.
            with about(f"Frames {max(number - 1, 0)} and {number}"):
                padding, before, after = self.prepare(frame if last is None else last, frame)
            if last is not None:
                if encoded is None:
                    (encoded,) = run_compiled(
                        Procedure.encode, self.procedure, self.variables, before
                    )
                start = None if previous_flow is None else warm_start_flow(previous_flow)
                if start is not None and not backward:  # It skips the cascade: one program less.
                    encoded = encoded.replace(coarse=None)
                arguments = self.variables, after, encoded, start
                encoded, outputs = run_compiled(
                    Procedure.step, self.procedure, *arguments, backward=backward
                )
                previous_flow = outputs[0].coarse_flow if warm_start else None
                yield Pending(outputs, padding, frame.ndim == 4, isinstance(frame, np.ndarray))
            last = frame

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
        margins = self.model.padding_for(height, width, padding)
        if self.scale != 1 or self.model.working_size(height, width) != (height, width):
            # Resizing comes first, on the device.
            margins = ops.Padding(0, 0, 0, 0)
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
    correlation: CorrelationForm = "auto",
    scale: float = 1.0,
    cascade: bool | None = None,
    allow_untrained: bool = False,
    **options: Any,
) -> Estimator:
    """Builds an estimator.

    Args:
        model: a name from `flowjax models`, or a module. By default, the one that the weights are
            for; without weights either, "s2f", which needs none.
        weights: a checkpoint's name, a flowjax or PyTorch file, a run folder, or "random".
            By default, the model's published checkpoint, which is downloaded once.
        iterations: refinement steps. By default the model's, and for RAFT in evaluation each
            benchmark's own count.
        dtype: "float32" (the default) or "bfloat16", for convolutions and matrix products.
        correlation: "dense", "tiled" (the same result in linear memory), or "auto" to pick by size.
        scale: resize the frames by this factor for the model. The flow keeps the frames' own size.
        cascade: start from an estimate on smaller frames, which finds larger motion. By default,
            on large frames and outside evaluation.
        allow_untrained: accept weights that leave part of the model untrained.
        **options: fields of the model, such as `strips=4`.
    """
    if iterations is not None:
        options["iterations"] = iterations
    if correlation != "auto":
        options["correlation"] = correlation
    if dtype is not None:
        name = dtype if isinstance(dtype, str) else jnp.dtype(dtype).name
        if name not in _DTYPES:
            raise unknown_name("dtype", name, _DTYPES)
        options["dtype"] = getattr(jnp, name)
    module, variables, source = load_weights(
        model, weights, options, allow_untrained=allow_untrained
    )
    return Estimator(module, jax.device_put(variables), source, iterations, scale, cascade)
