"""Strict matching of a file's tensors to a model's variables."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from .. import traces
from ..errors import FlowjaxError
from ..models import FlowModel

Variables = dict[str, Any]


def _init(model: FlowModel, seed: int | jax.Array) -> dict[str, jax.Array]:
    frame = np.zeros((model.stride, model.stride, 3), np.uint8)  # Any size would do.
    return flatten(model.init(jax.random.key(seed), frame, frame))


def initial_variables(
    model: FlowModel, seed: int = 0, known: Mapping[str, Any] | None = None
) -> Variables:
    """Untrained variables, except for those that `known` holds under their flat names."""
    known = known or {}

    def draw(seed: jax.Array) -> dict[str, jax.Array | None]:
        return {name: None if name in known else v for name, v in _init(model, seed).items()}

    # This runs once, so optimising it would only double the wait.
    drawn = jax.jit(draw, compiler_options={"xla_backend_optimization_level": 0})(seed)
    return unflatten({name: known.get(name, value) for name, value in drawn.items()})


def flatten(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Keys like "params/feature_encoder/stem/conv/kernel"."""
    return traverse_util.flatten_dict(variables, sep="/")


def unflatten(tensors: Mapping[str, Any]) -> Variables:
    return traverse_util.unflatten_dict(tensors, sep="/")


@functools.lru_cache(maxsize=16)
def variable_shapes(model: FlowModel) -> Mapping[str, tuple[int, ...]]:
    """The shape of every variable, by its flat name."""

    def trace() -> bytes:
        variables = jax.eval_shape(lambda: _init(model, 0))
        return json.dumps({name: value.shape for name, value in variables.items()}).encode()

    shapes = json.loads(traces.recall(model, "shapes", trace))
    return {name: tuple(shape) for name, shape in shapes.items()}


def match_tensors(
    tensors: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]], model_name: str
) -> dict[str, np.ndarray]:
    """The tensors as float32, if they are finite and have exactly the names and `shapes` given."""
    found = {name: tensors[name].shape for name in shapes if name in tensors}
    faults = {
        "missing": [name for name in shapes if name not in tensors],
        "extra": [name for name in tensors if name not in shapes],
        "misshapen": [f"{n} is {s}, not {shapes[n]}" for n, s in found.items() if s != shapes[n]],
    }
    if not any(faults.values()):
        tensors = {name: np.array(tensor, np.float32) for name, tensor in tensors.items()}
        faults = {
            "not finite": [n for n, tensor in tensors.items() if not np.isfinite(tensor).all()]
        }
    listed = [
        f"{fault}: {', '.join(names[:5])}" + f" and {len(names) - 5} more" * (len(names) > 5)
        for fault, names in faults.items()
        if names
    ]
    if listed:
        raise FlowjaxError(f"The tensors do not fit {model_name}; {'; '.join(listed)}.")
    return dict(tensors)
