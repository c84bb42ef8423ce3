"""One compiled program for each model and input shape, shared by all estimators."""

import functools
import os
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from ..devices import compiler_options
from ..errors import FlowjaxError
from ..models import FlowModel, FlowOutput
from ..ops.frames import Frames
from ..weights import Variables


def apply_compiled(
    model: FlowModel,
    variables: Variables,
    frames1: Frames,
    frames2: Frames,
    initial_flow: Float[np.ndarray | Array, "*batch rows columns 2"] | None = None,
    all_predictions: bool = False,
) -> FlowOutput:
    """`model.apply`, compiled. Inside a caller's transformation it is traced into that instead."""
    arguments = variables, frames1, frames2, initial_flow
    leaves, structure = jax.tree.flatten(arguments)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return _apply(model, all_predictions, *arguments)
    types = tuple((leaf.shape, leaf.dtype, getattr(leaf, "sharding", None)) for leaf in leaves)
    return _compile(model, all_predictions, structure, types)(*arguments)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(model: FlowModel, all_predictions: bool, *arguments: Any) -> Any:
    variables, frames1, frames2, initial_flow = arguments
    return model.apply(
        variables, frames1, frames2, initial_flow=initial_flow, all_predictions=all_predictions
    )


@functools.lru_cache(maxsize=64)
def _compile(
    model: FlowModel, all_predictions: bool, structure: Any, types: tuple[Any, ...]
) -> jax.stages.Compiled:
    leaves = (jax.ShapeDtypeStruct(shape, dtype, sharding=place) for shape, dtype, place in types)
    arguments = jax.tree.unflatten(structure, leaves)
    compiled = _apply.lower(model, all_predictions, *arguments).compile(compiler_options())
    if jax.default_backend() == "cpu" and hasattr(os, "sysconf"):
        _check_host_memory(compiled, arguments[1].shape)
    return compiled


def _check_host_memory(compiled: jax.stages.Compiled, shape: tuple[int, ...]) -> None:
    """An accelerator refuses a job that is too large. A host may start it, and be killed."""
    needed = getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)
    present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise FlowjaxError(
            f"Frames of shape {shape} need {needed / 1e9:.0f} GB, "
            f"and this machine has {present / 1e9:.0f} GB. Use smaller frames or batches."
        )
