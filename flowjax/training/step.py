"""One training step, as a pure function."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Shaped

from ..losses import matching_loss, supervised_pixels
from ..metrics import endpoint_error
from ..models import EncodedFrame, FlowModel
from ..weights import Variables
from .optimizer import learning_rate, make_optimizer
from .recipe import Recipe
from .stages import Stage

# Independent streams of random keys.
TRAINING_SCENES, VALIDATION_SCENES, COLOURS, MODEL_NOISE = range(4)


def step_key(recipe: Recipe, stream: Any, step: Any) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(recipe.seed), stream), step)


class Batch(NamedTuple):
    """Frames follow the usual conventions. `valid` may be None."""

    frames1: Shaped[Array, "batch height width 3"]
    frames2: Shaped[Array, "batch height width 3"]
    flow: Float[Array, "batch height width 2"]
    valid: Bool[Array, "batch height width"] | None = None


class TrainState(struct.PyTreeNode):
    """All that a run needs to carry on. `average` is None unless the recipe averages weights."""

    step: Int[Array, ""]
    variables: Variables
    optimizer: Any
    average: Any
    skipped: Int[Array, ""]
    skipped_in_a_row: Int[Array, ""]

    @classmethod
    def create(cls, recipe: Recipe, variables: Variables) -> "TrainState":
        params, zero = variables["params"], jnp.zeros((), jnp.int32)
        average = params if recipe.average_decay else None
        return cls(zero, variables, make_optimizer(recipe).init(params), average, zero, zero)

    @property
    def released_variables(self) -> Variables:
        """What is validated and written as weights."""
        return self.variables if self.average is None else self.variables | {"params": self.average}


def _matching_loss(
    model: FlowModel, encoded: list[EncodedFrame], truth: Array, supervised: Array
) -> Float[Array, ""]:
    """A cell of the feature map is centred on the first pixel that it covers."""
    padding, cell = model.padding_for(truth.shape[1], truth.shape[2]), model.stride
    truth, supervised = (padding.pad(x)[:, ::cell, ::cell] for x in (truth, supervised[..., None]))
    maps1, maps2 = (frame.features.features for frame in encoded)
    return matching_loss(maps1, maps2, truth / cell, supervised[..., 0])


def _gradients(
    model: FlowModel, recipe: Recipe, variables: Variables, batch: Batch, key: Array
) -> tuple[Any, Variables, dict[str, Array]]:
    """The gradient of one part of the batch, the variables with new norm statistics, and sums."""
    supervised = supervised_pixels(batch.flow, batch.valid, recipe.max_flow)

    def keep_features(_: Any, method: str) -> bool:
        return method == "encode_frames"

    def loss(params: Any) -> tuple[Array, Any]:
        output: Any
        updated: Any
        output, updated = model.apply(
            variables | {"params": params},
            batch.frames1,
            batch.frames2,
            all_predictions=True,
            train=True,
            mutable=["batch_stats"],
            rngs={"noise": key},
            capture_intermediates=keep_features if recipe.matching_weight else False,
        )
        value = model.training_loss(output, batch.flow, supervised, recipe.gamma)
        if recipe.matching_weight:
            (encoded,) = updated.pop("intermediates")["encode_frames"]
            value += recipe.matching_weight * _matching_loss(model, encoded, batch.flow, supervised)
        return value / recipe.accumulate, (output.flow, updated)

    (value, (flow, updated)), gradients = jax.value_and_grad(loss, has_aux=True)(
        variables["params"]
    )
    error = jnp.where(supervised, endpoint_error(flow, batch.flow), 0).sum()
    sums = {"loss": value, "error": error, "pixels": supervised.sum(dtype=jnp.float32)}
    return gradients, variables | dict(updated), sums


def _accumulate(
    model: FlowModel, recipe: Recipe, variables: Variables, batch: Batch, key: Array
) -> tuple[Any, Variables, dict[str, Array]]:
    if recipe.accumulate == 1:
        return _gradients(model, recipe, variables, batch, key)

    def add_part(
        carry: tuple[Any, Variables], part: tuple[Batch, Array]
    ) -> tuple[tuple[Any, Variables], Any]:
        gradients, variables, sums = _gradients(model, recipe, carry[1], *part)
        return (optax.tree.add(carry[0], gradients), variables), sums

    # A part takes every nth row, so that each device finds its share of it in its own rows.
    parts = jax.tree.map(
        lambda x: x.reshape(-1, recipe.accumulate, *x.shape[1:]).swapaxes(0, 1), batch
    )
    start = optax.tree.zeros_like(variables["params"]), variables
    (gradients, variables), sums = jax.lax.scan(
        add_part, start, (parts, jax.random.split(key, recipe.accumulate))
    )
    return gradients, variables, jax.tree.map(jnp.sum, sums)


def train_step(
    model: FlowModel, recipe: Recipe, state: TrainState, batch: Batch, stage: Stage | None = None
) -> tuple[TrainState, dict[str, Array]]:
    """The next state, and scalars to log. A step that is not finite changes only the counters."""
    model, first, steps = stage or Stage(model, 0, recipe.steps)
    if first:
        fresh = make_optimizer(recipe).init(state.variables["params"])
        state = state.replace(
            optimizer=optax.tree.where(state.step == first, fresh, state.optimizer)
        )
    key = step_key(recipe, MODEL_NOISE, state.step)
    gradients, variables, sums = _accumulate(model, recipe, state.variables, batch, key)
    rate, params = learning_rate(recipe, state.step - first, steps), variables["params"]
    updates, optimizer = make_optimizer(recipe).update(gradients, state.optimizer, params)
    stepped = optax.tree.add_scale(params, -rate, updates)
    variables = variables | {"params": model.constrain_update(params, stepped)}
    step = state.step + 1

    if "schedule" in variables:  # Gates only rise, so one that is open already stays so.
        opened = jnp.minimum(1, step / max(recipe.strip_ramp * recipe.steps, 1))
        variables["schedule"] = jax.tree.map(
            functools.partial(jnp.maximum, opened), variables["schedule"]
        )
    average = state.average
    if average is not None:
        decay = jnp.minimum(recipe.average_decay, step / (step + 9))  # Forgets the start quickly.
        average = optax.incremental_update(variables["params"], average, 1 - decay)

    norm = optax.tree.norm(gradients)
    finite = jnp.isfinite(norm + sums["loss"] + optax.tree.sum(variables.get("batch_stats", 0)))
    updated = state.replace(variables=variables, optimizer=optimizer, average=average)
    state = optax.tree.where(finite, updated, state).replace(
        step=step,
        skipped=state.skipped + ~finite,
        skipped_in_a_row=jnp.where(finite, 0, state.skipped_in_a_row + 1),
    )
    return state, {
        "loss": sums["loss"],
        "epe": sums["error"] / jnp.maximum(sums["pixels"], 1),
        "gradient_norm": norm,
        "learning_rate": rate,
        "skipped": state.skipped,
        "skipped_in_a_row": state.skipped_in_a_row,
    }
