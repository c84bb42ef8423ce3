"""Training losses."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .metrics import flow_length


def supervised_pixels(
    truth: Float[Array, "*shape 2"], valid: Bool[Array, "*shape"] | None, max_flow: float
) -> Bool[Array, "*shape"]:
    """Valid pixels whose true flow is finite and shorter than `max_flow`."""
    short = flow_length(truth) < max_flow
    return short if valid is None else short & valid.astype(bool)


def sequence_loss(
    predictions: Float[Array, "iterations *shape 2"],
    truth: Float[Array, "*shape 2"],
    valid: Bool[Array, "*shape"] | None = None,
    *,
    gamma: float = 0.8,
    max_flow: float = 400,
) -> Float[Array, ""]:
    """RAFT's loss: each iteration's mean L1 error, weighted by `gamma` per iteration from the last.

    As in the paper's code, the mean runs over all pixels, and those left out count as zero.
    """
    supervised = supervised_pixels(truth, valid, max_flow)[..., None]
    errors = jnp.where(supervised, abs(predictions - jnp.where(supervised, truth, 0)), 0)
    weights = gamma ** jnp.arange(len(predictions))[::-1]
    return jnp.sum(weights * errors.mean(axis=range(1, errors.ndim)))
