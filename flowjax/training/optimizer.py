"""AdamW, Muon and the schedules. These follow the run's step, so a skipped one shifts nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from .recipe import Recipe

# The spectral norm of a kernel's step, over the rate. With it, one rate suits both optimisers.
_MUON_STEP = 10.0


def learning_rate(
    recipe: Recipe, step: Int[Array, ""], steps: int | None = None
) -> Float[Array, ""]:
    """The rate for the update that follows `step` finished ones, of `steps` or the whole run."""
    steps = steps or recipe.steps
    if recipe.schedule == "drop":
        return recipe.learning_rate * jnp.where(step < 0.8 * steps, 1, 0.1)
    if recipe.schedule == "stairs":
        return recipe.learning_rate * (1 - (10 * step // steps) / 10)
    # PyTorch's linear one-cycle schedule, as RAFT sets it up: it ends 100 steps after training.
    total = steps + 100
    corners = jnp.array([0, 0.05 * total - 1, total - 1])
    return recipe.learning_rate * jnp.interp(step, corners, jnp.array([1 / 25, 1, 1 / 250_000]))


def _is_strip_factor(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: "strip_weights" in str(path), params)


def _muon() -> optax.GradientTransformation:
    """Orthogonalised momentum for kernels (Jordan et al., 2024), and Adam for the rest."""
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    orthogonal = optax.contrib.scale_by_muon(
        weight_dimension_numbers=lambda kernels: jax.tree.map(lambda _: as_matrix, kernels)
    )
    return optax.partition(
        {
            "kernel": optax.chain(orthogonal, optax.scale(_MUON_STEP)),
            "other": optax.scale_by_adam(),
        },
        lambda params: jax.tree.map(lambda x: "kernel" if x.ndim == 4 else "other", params),
    )


def make_optimizer(recipe: Recipe) -> optax.GradientTransformation:
    """Its updates still have to be multiplied by minus the learning rate."""

    def decayed(params: Any) -> Any:
        return jax.tree.map(lambda is_factor: not is_factor, _is_strip_factor(params))

    return optax.chain(
        optax.clip_by_global_norm(recipe.clip_norm),
        _muon() if recipe.optimizer == "muon" else optax.scale_by_adam(),
        optax.add_decayed_weights(recipe.weight_decay, decayed),
        # Adam moves a scalar by about the rate per step: too little for a logit in a whole run.
        optax.masked(optax.scale(recipe.strip_rate_factor), _is_strip_factor),
    )
