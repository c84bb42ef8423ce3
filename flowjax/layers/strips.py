"""The learnable factors of strip-weighted correlation."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import ops


class StripWeights(nn.Module):
    """The weights between strips: 1 - gate (1 - sigmoid(logit)), with one logit per distance.

    The gate is stored in the "schedule" collection, and is not learned. At 1 the factors are the
    paper's sigmoids. At 0 they are exactly 1, which is how a RAFT checkpoint starts out; raising it
    during fine-tuning brings the factors, and their gradients, in.
    """

    initial_logits: tuple[float, ...]

    @nn.compact
    def __call__(self) -> Float[Array, "strips strips"]:
        logits = self.param("logits", lambda _: jnp.array(self.initial_logits, jnp.float32))
        gate = self.variable("schedule", "gate", jnp.ones, (), jnp.float32).value
        return ops.strip_weights(1 - gate * nn.sigmoid(-logits))
