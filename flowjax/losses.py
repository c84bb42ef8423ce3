"""Training losses."""

import jax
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
    return _discounted_mean(errors, gamma)


def laplace_mixture(
    parameters: Float[Array, "*shape 4"],
) -> tuple[Float[Array, "*shape 2"], Float[Array, "*shape 2"]]:
    """The log shares and log scales of SEA-RAFT's two Laplace distributions of the error.

    The second always has a scale of 1 px, so the last parameter is unused.
    """
    wide = parameters[..., 2].clip(0, 10)
    return jax.nn.log_softmax(parameters[..., :2]), jnp.stack([wide, 0 * wide], axis=-1)


def mixture_loss(
    predictions: Float[Array, "iterations *shape 2"],
    mixtures: Float[Array, "iterations *shape 4"],
    truth: Float[Array, "*shape 2"],
    valid: Bool[Array, "*shape"] | None = None,
    *,
    gamma: float = 0.8,
    max_flow: float = 400,
) -> Float[Array, ""]:
    """SEA-RAFT's loss: the truth's mean negative log-likelihood on the pixels that count."""
    supervised = supervised_pixels(truth, valid, max_flow)[..., None]
    errors = abs(predictions - jnp.where(supervised, truth, 0))
    shares, log_scales = laplace_mixture(mixtures)
    parts = (
        (shares - log_scales)[..., j, None] - errors * jnp.exp(-log_scales[..., j, None])
        for j in range(2)
    )
    surprise = jnp.where(supervised, jnp.log(2) - jnp.logaddexp(*parts), 0)
    return _discounted_mean(surprise, gamma) * supervised.size / jnp.maximum(supervised.sum(), 1)


def endpoint_loss(
    flow: Float[Array, "*shape 2"],
    truth: Float[Array, "*shape 2"],
    valid: Bool[Array, "*shape"] | None = None,
    *,
    max_flow: float = 400,
) -> Float[Array, ""]:
    """SPyNet's loss: the mean endpoint error of the pixels that count."""
    supervised = supervised_pixels(truth, valid, max_flow)
    squares = jnp.square(flow - jnp.where(supervised[..., None], truth, 0)).sum(axis=-1)
    errors = jnp.sqrt(squares + 1e-12)  # A root has no gradient at zero.
    return jnp.where(supervised, errors, 0).sum() / jnp.maximum(supervised.sum(), 1)


def _discounted_mean(values: Float[Array, "iterations ..."], gamma: float) -> Float[Array, ""]:
    weights = gamma ** jnp.arange(len(values))[::-1]
    return jnp.sum(weights * values.mean(axis=range(1, values.ndim)))
