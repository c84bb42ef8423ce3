"""One compiled program for each procedure and input shape, shared by all estimators."""

import ast
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from .. import traces
from ..devices import check_memory, compiler_options, explaining_memory
from ..models import EncodedFrame, FlowOutput
from ..models.base import FrameFeatures
from ..ops.frames import Frames
from ..weights import Variables
from .procedure import Procedure, Views

Result = TypeVar("Result")
# An unbound method of `Procedure`, the procedure, and the method's static keyword arguments.
_Program = tuple[Callable[..., Any], Procedure, tuple[tuple[str, bool], ...]]
_LESS_MEMORY = "Use a scale below 1, smaller batches, or tiled correlation."
_registering = threading.Lock()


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
    with explaining_memory(_LESS_MEMORY):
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
    if traces.are_kept(program[1].model):
        lowered = _recalled(program, arguments).lower(*arguments)
    else:
        lowered = _run.lower(program, *arguments)
    compiled = lowered.compile(compiler_options())
    check_memory(compiled, f"Frames of shape {arguments[1].shape}", _LESS_MEMORY)
    return compiled


def _recalled(program: _Program, arguments: Any) -> jax.stages.Wrapped:
    """The program, from the StableHLO that an earlier process made of it, if there was one."""
    (method, procedure, flags), (leaves, structure) = program, jax.tree.flatten(arguments)
    types = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]

    def trace() -> bytes:
        flat = jax.jit(lambda *leaves: _run(program, *jax.tree.unflatten(structure, leaves)))
        return bytes(jax.export.export(flat)(*types).serialize())

    with _registering:  # Clips run in threads, and JAX refuses a second registration.
        _register_results()
    subject = method.__name__, procedure.scale, procedure.cascade, flags, structure, types
    exported = jax.export.deserialize(bytearray(traces.recall(procedure.model, subject, trace)))
    return jax.jit(lambda *arguments: exported.call(*jax.tree.leaves(arguments)))


@functools.cache
def _register_results() -> None:
    """Tells `jax.export` how to write the containers that programs return."""
    jax.export.register_namedtuple_serialization(FrameFeatures, serialized_name=str(FrameFeatures))
    for container in (EncodedFrame, FlowOutput, Views):
        jax.export.register_pytree_node_serialization(
            container,
            serialized_name=str(container),
            serialize_auxdata=lambda fields: repr(fields).encode(),
            deserialize_auxdata=lambda text: ast.literal_eval(text.decode()),
        )
