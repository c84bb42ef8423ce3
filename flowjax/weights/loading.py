"""From a model's name and a source of weights to a module and its variables."""

from typing import Any

import numpy as np

from .. import models
from ..errors import FlowjaxError, about, unknown_name
from ..io import PathLike, as_path, read_whole
from ..models import RAFT, SEARAFT, FlowModel, RegionRAFT, name_of
from .bundled import BUNDLED, read_bundled
from .published import CHECKPOINTS, DEFAULT_CHECKPOINTS, fetch
from .tensors import (
    Variables,
    initial_variables,
    match_tensors,
    unflatten,
    variable_shapes,
)
from .torch_file import read_torch_tensors
from .torch_layouts import Imported, import_state_dict
from .weights_file import is_safetensors, read_safetensors

DEFAULT_MODEL, _DEFAULT_LEARNED_MODEL = "s2f", "raft"
RUN_WEIGHTS = "weights.safetensors"  # In a training run's folder.
# These change how a model runs, not what its weights mean.
_RUN_OPTIONS = {"iterations", "dtype", "rematerialise", "correlation", "freeze_batch_norm"}
_RUN_OPTIONS |= {"levels", "half_size", "noise_seed"}


def load_weights(
    model: str | FlowModel | None,
    weights: PathLike | None,
    options: dict[str, Any],
    *,
    allow_untrained: bool = False,
) -> tuple[FlowModel, Variables, str | None]:
    """The module, its variables, and the name or path of their source. See `flowjax.load`."""
    module = models.create(model) if isinstance(model, str) else model
    if weights is None or weights == "random":
        default = _DEFAULT_LEARNED_MODEL if weights else DEFAULT_MODEL
        module = models.with_options(module or models.create(default), **options)
        if not module.has_weights:
            return module, {}, None
        if weights == "random":
            return module, initial_variables(module), "random"
        if name_of(module) not in DEFAULT_CHECKPOINTS:
            raise FlowjaxError(f"{name_of(module)} has no default weights: pass `weights`.")
        weights = DEFAULT_CHECKPOINTS[name_of(module)]

    if module and not module.has_weights:
        raise FlowjaxError(f"{name_of(module)} has no weights: leave them out.")
    published = CHECKPOINTS.get(weights) if isinstance(weights, str) else None
    content = fetch(published) if published else _read(weights)
    with about(weights):
        found = _decode(content, module)
        stored = models.with_options(found.model, **published.options if published else {})
        # A name leaves the options to the file; a module brings its own.
        if module and isinstance(model, str) and _network(module) == _network(stored):
            inherited = models.options_of(stored)
            if model != name_of(stored):
                del inherited["iterations"]
            module = models.with_options(module, **inherited)
        wanted = models.with_options(module or stored, **options)
        if not (found.whole or allow_untrained):
            raise FlowjaxError(
                "These weights are for the encoders alone. As a start for training, give them as "
                "init_weights, or set allow_untrained."
            )
        known = _adapt(stored, found.variables, wanted, allow_untrained)
    complete = found.whole and known is found.variables and _network(wanted) == _network(stored)
    variables = unflatten(known) if complete else initial_variables(wanted, known=known)
    return wanted, variables, str(weights)


def _network(model: FlowModel) -> str:
    """The name, but the same for models that differ only in their default iterations."""
    return {"sea-raft-l": "sea-raft-m"}.get(name_of(model), name_of(model))


def _read(weights: PathLike) -> bytes:
    if isinstance(weights, str) and weights in BUNDLED:
        return read_bundled(weights)
    path = as_path(weights)
    if not path.exists() and not path.suffix and len(path.parts) == 1:
        raise unknown_name("checkpoint or file", str(weights), [*BUNDLED, *CHECKPOINTS])
    with about(weights):
        return read_whole(path / RUN_WEIGHTS if path.is_dir() else path)


def _decode(content: bytes, own: FlowModel | None) -> Imported:
    """The model that a file was made for. `own` supplies the class of a user's own model."""
    if not content:
        raise FlowjaxError("The file is empty.")
    if not is_safetensors(content):
        return import_state_dict(read_torch_tensors(content))
    stored = read_safetensors(content)
    if stored.model is None:
        return import_state_dict(stored.tensors)
    if stored.model in models.MODELS:
        own = models.create(stored.model)
    elif own is None or name_of(own) != stored.model:
        raise FlowjaxError(f"These are weights of {stored.model}: pass that module as `model`.")
    model = models.with_options(own, **stored.options)
    return Imported(model, match_tensors(stored.tensors, variable_shapes(model), stored.model))


def _adapt(
    stored: FlowModel, known: dict[str, Any], wanted: FlowModel, allow_untrained: bool
) -> dict[str, Any]:
    """The variables that `wanted` takes over. New strip weights start with no effect."""
    closed = {"schedule/strip_weights/gate": np.zeros((), np.float32)}
    if type(stored) is RAFT and type(wanted) is RegionRAFT and stored.small == wanted.small:
        if (wanted.form == "paper" or wanted.starts_at_zero) and not allow_untrained:
            raise FlowjaxError(
                "The paper's form and a zero state do not compute RAFT, so with its weights they "
                "are untrained. As a start for fine-tuning, set allow_untrained."
            )
        return known | closed if wanted.form == "compatible" else known
    if _network(stored) != _network(wanted):
        raise FlowjaxError(f"These are weights of {name_of(stored)}, not of {name_of(wanted)}.")
    if (
        isinstance(stored, SEARAFT)
        and isinstance(wanted, SEARAFT)
        and wanted.strips > 0 == stored.strips
    ):
        stored, known = stored.clone(strips=wanted.strips), known | closed
    for option, value in models.options_of(stored).items():
        if option not in _RUN_OPTIONS and value != getattr(wanted, option):
            asked = getattr(wanted, option)
            raise FlowjaxError(f"These weights are for {option}={value!r}, not {option}={asked!r}.")
    return known
