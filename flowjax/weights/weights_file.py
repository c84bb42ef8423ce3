"""flowjax's weights file: safetensors, with the model's name, its options and a format version."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import FlowjaxError
from ..io import PathLike, write_whole
from ..models import FlowModel, name_of, options_of
from .tensors import Variables, flatten, match_tensors, variable_shapes

FORMAT_VERSION = 1
_UNSTORED = ("dtype", "correlation")  # Choices of whoever runs the weights.


@dataclass(frozen=True)
class StoredWeights:
    """A file's content. `model` is None for a safetensors file that other software wrote."""

    tensors: dict[str, np.ndarray]
    model: str | None
    options: dict[str, Any]


def save_weights(
    path: PathLike, model: FlowModel, variables: Variables, *, half: bool = False
) -> None:
    """Writes a file from which `flowjax.load(weights=path)` rebuilds the model.

    `half` rounds the tensors to float16, which halves the file.
    """
    tensors = match_tensors(flatten(variables), variable_shapes(model), name_of(model))
    options = {k: v for k, v in options_of(model).items() if k not in _UNSTORED}
    description = {"format_version": FORMAT_VERSION, "model": name_of(model), "options": options}
    if half:
        for name, tensor in tensors.items():
            if (abs(tensor) > np.finfo(np.float16).max).any():
                raise FlowjaxError(f"{name} has values beyond float16's range.")
        tensors = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    write_whole(path, safetensors.numpy.save(tensors, {"flowjax": json.dumps(description)}))


def is_safetensors(content: bytes) -> bool:
    """The format starts with the 8-byte length of a JSON object."""
    return content[8:9] == b"{"


def read_safetensors(content: bytes) -> StoredWeights:
    try:
        tensors = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        description = (header.get("__metadata__") or {}).get("flowjax")
        if description is None:
            return StoredWeights(tensors, None, {})
        fields = json.loads(description)
        version = fields["format_version"]
        if version == FORMAT_VERSION:
            options = {k: v for k, v in dict(fields["options"]).items() if k not in _UNSTORED}
            return StoredWeights(tensors, str(fields["model"]), options)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise FlowjaxError(f"The safetensors file is truncated or damaged ({error}).") from None
    raise FlowjaxError(
        f"The file has format version {version}, but flowjax reads {FORMAT_VERSION}: upgrade it."
    )
