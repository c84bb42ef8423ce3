"""One compiled program for each procedure and input shape, shared by all estimators."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from ..devices import compiler_options
from ..errors import FlowjaxError
from ..ops.frames import Frames
from ..weights import Variables
from .procedure import Procedure

Result = TypeVar("Result")
# An unbound method of `Procedure`, the procedure, and the method's static keyword arguments.
_Program = tuple[Callable[..., Any], Procedure, tuple[tuple[str, bool], ...]]


def run_compiled(
    method: Callable[..., Result],
    procedure: Procedure,
    variables: Variables,
    frames: Frames,
    *others: Any,
    **flags: bool,
) -> Result:
    """Calls the method, compiled. Inside a caller's transformation it is traced into that."""
    program, arguments = (method, procedure, tuple(flags.items())), (variables, frames, *others)
    leaves, structure = jax.tree.flatten(arguments)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return _run(program, *arguments)
    types = tuple((leaf.shape, leaf.dtype, getattr(leaf, "sharding", None)) for leaf in leaves)
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return _compile(program, structure, types, device)(*arguments)


@functools.partial(jax.jit, static_argnums=0)
def _run(program: _Program, *arguments: Any) -> Any:
    method, procedure, flags = program
    return method(procedure, *arguments, **dict(flags))


@functools.lru_cache(maxsize=64)
def _compile(
    program: _Program, structure: Any, types: tuple[Any, ...], default_device: Any
) -> jax.stages.Compiled:
    """The default device is only a key: it places a program whose arguments are all on the host."""
    leaves = (jax.ShapeDtypeStruct(shape, dtype, sharding=place) for shape, dtype, place in types)
    arguments = jax.tree.unflatten(structure, leaves)
    compiled = _run.lower(program, *arguments).compile(compiler_options())
    if jax.default_backend() == "cpu" and hasattr(os, "sysconf"):
        _check_host_memory(compiled, arguments[1].shape)
    return compiled


def _check_host_memory(compiled: jax.stages.Compiled, shape: tuple[int, ...]) -> None:
    """An accelerator refuses a job that is too large. A host may start it, and be killed."""
    needed = getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)
    present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise FlowjaxError(
            f"Frames of shape {shape} need {needed / 1e9:.0f} GB, and this machine has "
            f"{present / 1e9:.0f} GB. Use a scale below 1, smaller batches, or tiled correlation."
        )
