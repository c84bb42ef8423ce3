"""From a model's name and a source of weights to a module and its variables."""

from typing import Any

import numpy as np

from .. import models
from ..errors import FlowjaxError, about, unknown_name
from ..io import PathLike, as_path
from ..models import RAFT, FlowModel, RegionRAFT, name_of
from .published import CHECKPOINTS, DEFAULT_CHECKPOINTS, fetch
from .tensors import (
    Variables,
    flatten,
    initial_variables,
    match_tensors,
    unflatten,
    variable_shapes,
)
from .torch_file import read_torch_tensors
from .torch_raft import import_raft
from .weights_file import is_safetensors, read_safetensors

DEFAULT_MODEL = "raft"
RUN_WEIGHTS = "weights.safetensors"  # In a training run's folder.
# These change how a model runs, not what its weights mean.
_RUN_OPTIONS = {"iterations", "dtype", "rematerialise", "correlation", "freeze_batch_norm"}


def load_weights(
    model: str | FlowModel | None,
    weights: PathLike | None,
    options: dict[str, Any],
    *,
    allow_untrained: bool = False,
) -> tuple[FlowModel, Variables, str]:
    """The module, its variables, and the name or path of their source. See `flowjax.load`."""
    module = models.create(model) if isinstance(model, str) else model
    if weights is None or weights == "random":
        module = models.with_options(module or models.create(DEFAULT_MODEL), **options)
        if weights == "random":
            return module, initial_variables(module), "random"
        if name_of(module) not in DEFAULT_CHECKPOINTS:
            raise FlowjaxError(f"{name_of(module)} has no default weights: pass `weights`.")
        weights = DEFAULT_CHECKPOINTS[name_of(module)]

    content = _read(weights)
    with about(weights):
        stored, variables = _decode(content, module)
        # A name leaves the options to the file; a module brings its own.
        same_name = isinstance(model, str) and model == name_of(stored)
        wanted = models.with_options(stored if same_name else module or stored, **options)
        return wanted, _adapt(stored, variables, wanted, allow_untrained), str(weights)


def _read(weights: PathLike) -> bytes:
    if isinstance(weights, str) and weights in CHECKPOINTS:
        return fetch(CHECKPOINTS[weights])
    path = as_path(weights)
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        raise unknown_name("checkpoint or file", str(weights), CHECKPOINTS)
    return (path / RUN_WEIGHTS if path.is_dir() else path).read_bytes()


def _decode(content: bytes, own: FlowModel | None) -> tuple[FlowModel, Variables]:
    """The model that a file was made for. `own` supplies the class of a user's own model."""
    if not content:
        raise FlowjaxError("The file is empty.")
    if not is_safetensors(content):
        return import_raft(read_torch_tensors(content))
    stored = read_safetensors(content)
    if stored.model is None:
        return import_raft(stored.tensors)
    if stored.model in models.MODELS:
        own = models.create(stored.model)
    elif own is None or name_of(own) != stored.model:
        raise FlowjaxError(f"These are weights of {stored.model}: pass that module as `model`.")
    model = models.with_options(own, **stored.options)
    return model, unflatten(match_tensors(stored.tensors, variable_shapes(model), stored.model))


def _adapt(
    stored: FlowModel, variables: Variables, wanted: FlowModel, allow_untrained: bool
) -> Variables:
    if type(stored) is RAFT and type(wanted) is RegionRAFT and stored.small == wanted.small:
        if (wanted.form == "paper" or wanted.starts_at_zero) and not allow_untrained:
            raise FlowjaxError(
                "The paper's form and a zero state do not compute RAFT, so with its weights they "
                "are untrained. As a start for fine-tuning, set allow_untrained."
            )
        known = flatten(variables)
        if wanted.form == "compatible":
            known["schedule/strip_weights/gate"] = np.zeros((), np.float32)
        return initial_variables(wanted, known=known)
    if name_of(stored) != name_of(wanted):
        raise FlowjaxError(f"These are weights of {name_of(stored)}, not of {name_of(wanted)}.")
    for option, value in models.options_of(stored).items():
        if option not in _RUN_OPTIONS and value != getattr(wanted, option):
            asked = getattr(wanted, option)
            raise FlowjaxError(f"These weights are for {option}={value!r}, not {option}={asked!r}.")
    return variables
