"""`flowjax.train`: sets a run up, new or resumed, and hands it to the loop."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import hosts, models
from ..data.pipeline import SampleStream
from ..devices import all_devices, data_parallel
from ..errors import FlowjaxError
from ..inference import Estimator
from ..io import PathLike
from ..models import FlowModel
from ..weights import load_weights
from ..weights.tensors import initial_variables, unflatten, variable_shapes
from . import batches
from .loop import Loop
from .recipe import Recipe
from .recipe_files import load_recipe
from .run_folder import RunFolder
from .stages import stages_of
from .step import TrainState
from .stopping import stop_requests
from .validation import Validator


class TrainResult(NamedTuple):
    """`finished` is False if the run was stopped early. The same call then resumes it."""

    estimator: Estimator
    step: int
    finished: bool


def train(
    recipe: Recipe | PathLike,
    workdir: PathLike,
    *,
    model: FlowModel | None = None,
    data: batches.OwnData | None = None,
    max_minutes: float | None = None,
    **overrides: Any,
) -> TrainResult:
    """Trains in `workdir`, or resumes the run that is there. Every host makes the same call.

    Args:
        recipe: a built-in recipe's name, the path of a TOML file, or a `Recipe`.
        model: a module of your own, instead of the recipe's model.
        data: your own batches, instead of the recipe's: a function of the step, or an iterable. A
            batch is this host's rows of (frames1, frames2, flow[, valid]), or a dict of them.
        max_minutes: stop at a saved step once this time has passed.
        **overrides: fields of the recipe.
    """
    if isinstance(model, str):
        model, overrides = None, overrides | {"model": model}
    recipe = load_recipe(recipe, overrides)
    batches.check_batch_size(recipe)
    module = training_model(recipe, model)
    stages_of(module, recipe)  # Refuses what cannot be staged, before a folder is made.
    released = models.with_options(module, dtype=jnp.float32, rematerialise=False)
    split, _ = data_parallel(all_devices())
    generate = batches.scene_generator(recipe, split)

    with stop_requests(max_minutes) as stop_requested, contextlib.ExitStack() as cleanup:
        validator = hosts.on_each(lambda: Validator(released, recipe, generate))
        stream = hosts.on_each(lambda: _open_stream(recipe) if data is None else None)
        pairs = "own" if data is not None else stream.sizes if stream else "synthetic"
        if any(other != pairs for other in hosts.gather(pairs)):
            raise FlowjaxError("The hosts find different numbers of pairs in data_dir.")
        description = _describe(recipe, module) | {"pairs": pairs}
        folder = hosts.on_first(lambda: RunFolder(workdir, released, description, cleanup))
        state = hosts.from_first(hosts.on_each(lambda: _first_state(recipe, released, folder)))

        first_step = int(state.step)
        if data is not None:
            source = batches.own_batches(data, recipe, split, first_step)
        elif stream:
            source = batches.file_batches(stream, recipe, split, first_step)
        else:
            source = batches.synthetic_batches(generate, recipe, split, first_step)
        state = Loop(module, recipe, folder, validator, stop_requested).run(state, source)
        hosts.on_first(cleanup.close)  # No host leaves before the last save is whole.

    estimator = Estimator(released, jax.device_put(state.released_variables), str(workdir))
    return TrainResult(estimator, int(state.step), int(state.step) == recipe.steps)


def training_model(recipe: Recipe, own: FlowModel | None = None) -> FlowModel:
    """The module, with those of the recipe's settings that it has a field for."""
    if own is not None and not isinstance(own, FlowModel):
        raise FlowjaxError("`model` must be an instance of a subclass of flowjax.models.FlowModel.")
    module = own or models.create(recipe.model, **recipe.model_options)
    if not module.has_weights:
        raise FlowjaxError(f"{models.name_of(module)} has no weights to train.")
    if recipe.matching_weight and not isinstance(module, models.RAFT):
        raise FlowjaxError(f"matching_weight is for the RAFTs, not {models.name_of(module)}.")
    names = {"iterations", "rematerialise", "freeze_batch_norm", "correlation"}
    settings = {name: getattr(recipe, name) for name in names & models.options_of(module).keys()}
    return models.with_options(module, dtype=getattr(jnp, recipe.dtype), **settings)


def _describe(recipe: Recipe, model: FlowModel) -> dict[str, Any]:
    """The recipe, with the model that is really trained and all of its options."""
    options = {k: v for k, v in models.options_of(model).items() if not hasattr(recipe, k)}
    return dataclasses.asdict(recipe) | {"model": models.name_of(model), "model_options": options}


def _open_stream(recipe: Recipe) -> SampleStream | None:
    if not recipe.data:
        return None
    if recipe.data_dir is None:
        names = ", ".join(source.dataset for source in recipe.data)
        raise FlowjaxError(f"The recipe trains on {names}: give their folder as --data-dir.")
    return SampleStream(recipe.data, recipe.data_dir, recipe.crop, recipe.seed)


def _empty_state(recipe: Recipe, model: FlowModel) -> TrainState:
    """Zeros on the host."""
    shapes = variable_shapes(model)
    variables = unflatten({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    state = jax.eval_shape(functools.partial(TrainState.create, recipe), variables)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)


def _first_state(recipe: Recipe, model: FlowModel, folder: RunFolder | None) -> TrainState:
    state = _empty_state(recipe, model)
    if folder is None:  # Process 0 sends the values.
        return state
    if folder.checkpoints.latest_step is not None:
        return folder.checkpoints.restore(state)
    if recipe.init_weights is None:
        variables = initial_variables(model, recipe.seed)
    else:
        _, variables, _ = load_weights(model, recipe.init_weights, {}, allow_untrained=True)
    return jax.device_get(jax.jit(functools.partial(TrainState.create, recipe))(variables))
