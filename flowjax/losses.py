"""Training losses."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from . import ops
from .metrics import flow_length
from .ops.types import FeatureMap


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


def matching_loss(
    features1: FeatureMap,
    features2: FeatureMap,
    truth: Float[Array, "batch height width 2"],
    valid: Bool[Array, "batch height width"],
) -> Float[Array, ""]:
    """The cross-entropy of each cell's correlations, as logits, against where it really goes.

    `truth` is in cells. A target between cells is shared bilinearly, and one outside the map is
    left out. Memory grows with the square of the cells.
    """
    _, height, width, channels = features1.shape
    targets = ops.pixel_grid(height, width) + jnp.where(valid[..., None], truth, 0)
    valid &= ((targets >= 0) & (targets <= jnp.array([width - 1, height - 1]))).all(axis=-1)
    features1, features2 = features1.astype(jnp.float32), features2.astype(jnp.float32)
    features1 *= channels**-0.5
    others = features2.reshape(len(features2), -1, channels)
    everywhere = jax.nn.logsumexp(jnp.einsum("byxc,bnc->byxn", features1, others), axis=-1)
    at_target = (features1 * jax.vmap(ops.sample)(features2, targets)).sum(axis=-1)
    return jnp.where(valid, everywhere - at_target, 0).sum() / jnp.maximum(valid.sum(), 1)


def _discounted_mean(values: Float[Array, "iterations ..."], gamma: float) -> Float[Array, ""]:
    weights = gamma ** jnp.arange(len(values))[::-1]
    return jnp.sum(weights * values.mean(axis=range(1, values.ndim)))
