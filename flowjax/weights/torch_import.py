"""From a PyTorch state dict to our variables, by a table of names."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..models import FlowModel, name_of
from .tensors import match_tensors, variable_shapes

Tensors = Mapping[str, np.ndarray]
# A pattern for one of our modules, and PyTorch's name for it. "{}" stands for a GRU's gate.
Names = Sequence[tuple[str, str]]

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_VARIABLE = re.compile(r"\w+/(.*)[/_](\w+)")
_GRU = re.compile(r"(params/.*/grus_\d)/(context_)?(gates|candidate)/\w+")
_DENSE = re.compile(r".*\.pwconv\d\.weight")  # Stored as matrices, and run as 1x1 convolutions.


def _source_name(ours: str, names: Names) -> str | None:
    module, leaf = _VARIABLE.fullmatch(ours).groups()  # type: ignore[union-attr]
    for pattern, name in names:
        if match := re.fullmatch(pattern, module):
            return f"{match.expand(name)}.{_LEAVES.get(leaf, leaf)}"
    return None


def import_tensors(tensors: Tensors, model: FlowModel, names: Names) -> dict[str, np.ndarray]:
    """Every variable that `names` covers, by its flat name. No tensor may be missing or spare."""
    shapes = variable_shapes(model)
    sources: dict[str, list[str]] = {}
    expected: dict[str, tuple[int, ...]] = {}
    for ours, shape in shapes.items():
        if (source := _source_name(ours, names)) is None:
            continue
        sources[ours] = [source]
        if gru := _GRU.fullmatch(ours):
            # PyTorch has a convolution of [state, context, motion] for each gate.
            sources[ours] = [source.format(gate) for gate in ("zr" if gru[3] == "gates" else "q")]
            own, context = (shapes[f"{gru[1]}/{part}candidate/kernel"] for part in ("", "context_"))
            shape = (*own[:2], own[2] + context[2], own[3]) if len(shape) == 4 else own[3:]
        if len(shape) == 4:
            shape = (shape[3], shape[2], *(() if _DENSE.fullmatch(source) else shape[:2]))
        expected |= dict.fromkeys(sources[ours], shape)
    tensors = match_tensors(tensors, expected, name_of(model))

    variables = {}
    for ours, parts in sources.items():
        tensor = np.concatenate([tensors[name] for name in parts])
        if len(shapes[ours]) == 4:
            tensor = tensor.reshape(len(tensor), -1, *shapes[ours][:2]).transpose(2, 3, 1, 0)
            if gru := _GRU.fullmatch(ours):
                *_, width, state = shapes[f"{gru[1]}/context_candidate/kernel"]
                channels = np.s_[state : state + width]
                tensor = tensor[:, :, channels] if gru[2] else np.delete(tensor, channels, axis=2)
        variables[ours] = np.ascontiguousarray(tensor)
    return variables
