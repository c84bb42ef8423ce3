"""One training step, as a pure function."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Shaped

from ..losses import sequence_loss, supervised_pixels
from ..metrics import endpoint_error
from ..models import FlowModel
from ..weights import Variables
from .optimizer import learning_rate, make_optimizer
from .recipe import Recipe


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


def _gradients(
    model: FlowModel, recipe: Recipe, variables: Variables, batch: Batch
) -> tuple[Any, Variables, dict[str, Array]]:
    """The gradient of one part of the batch, the variables with new norm statistics, and sums."""

    def loss(params: Any) -> tuple[Array, Any]:
        output: Any
        output, updated = model.apply(
            variables | {"params": params},
            batch.frames1,
            batch.frames2,
            all_predictions=True,
            train=True,
            mutable=["batch_stats"],
        )
        predictions = output.flow[None] if output.predictions is None else output.predictions
        value = sequence_loss(
            predictions, batch.flow, batch.valid, gamma=recipe.gamma, max_flow=recipe.max_flow
        )
        return value / recipe.accumulate, (output.flow, updated)

    (value, (flow, updated)), gradients = jax.value_and_grad(loss, has_aux=True)(
        variables["params"]
    )
    supervised = supervised_pixels(batch.flow, batch.valid, recipe.max_flow)
    error = jnp.where(supervised, endpoint_error(flow, batch.flow), 0).sum()
    sums = {"loss": value, "error": error, "pixels": supervised.sum(dtype=jnp.float32)}
    return gradients, variables | dict(updated), sums


def _accumulate(
    model: FlowModel, recipe: Recipe, variables: Variables, batch: Batch
) -> tuple[Any, Variables, dict[str, Array]]:
    if recipe.accumulate == 1:
        return _gradients(model, recipe, variables, batch)

    def add_part(carry: tuple[Any, Variables], part: Batch) -> tuple[tuple[Any, Variables], Any]:
        gradients, variables, sums = _gradients(model, recipe, carry[1], part)
        return (optax.tree.add(carry[0], gradients), variables), sums

    # A part takes every nth row, so that each device finds its share of it in its own rows.
    parts = jax.tree.map(
        lambda x: x.reshape(-1, recipe.accumulate, *x.shape[1:]).swapaxes(0, 1), batch
    )
    start = optax.tree.zeros_like(variables["params"]), variables
    (gradients, variables), sums = jax.lax.scan(add_part, start, parts)
    return gradients, variables, jax.tree.map(jnp.sum, sums)


def train_step(
    model: FlowModel, recipe: Recipe, state: TrainState, batch: Batch
) -> tuple[TrainState, dict[str, Array]]:
    """The next state, and scalars to log. A step that is not finite changes only the counters."""
    gradients, variables, sums = _accumulate(model, recipe, state.variables, batch)
    rate, params = learning_rate(recipe, state.step), variables["params"]
    updates, optimizer = make_optimizer(recipe).update(gradients, state.optimizer, params)
    variables = variables | {"params": optax.tree.add_scale(params, -rate, updates)}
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
