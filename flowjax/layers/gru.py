"""A convolutional GRU whose input is a fixed context and changing motion features."""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from ..ops.types import FeatureMap
from .conv import Conv, fan_in_uniform

ContextTerms = tuple[FeatureMap, FeatureMap]


class ConvGRU(nn.Module):
    """One pass of a GRU over [state, context, motion].

    A convolution of concatenated inputs is a sum of convolutions, and the context's term is the
    same in every iteration. So `context_terms` computes it once, and each call takes the result.

    Attributes:
        features: channels of the state.
        inputs: channels of the context and the motion together, which scale the initial weights.
    """

    features: int
    inputs: int
    size: tuple[int, int] = (3, 3)

    def setup(self) -> None:
        init = fan_in_uniform(math.prod(self.size) * (self.features + self.inputs))
        conv: Callable[..., Conv] = functools.partial(
            Conv, size=self.size, kernel_init=init, bias_init=init
        )
        # The update and reset gates run as one convolution.
        self.gates = conv(2 * self.features, use_bias=False)
        self.candidate = conv(self.features, use_bias=False)
        self.context_gates = conv(2 * self.features)
        self.context_candidate = conv(self.features)

    def context_terms(self, context: FeatureMap) -> ContextTerms:
        return self.context_gates(context), self.context_candidate(context)

    def __call__(self, state: FeatureMap, motion: FeatureMap, context: ContextTerms) -> FeatureMap:
        gates = self.gates(jnp.concatenate([state, motion], axis=-1)) + context[0]
        update, reset = jnp.split(nn.sigmoid(gates), 2, axis=-1)
        candidate = self.candidate(jnp.concatenate([reset * state, motion], axis=-1)) + context[1]
        return state + update * (jnp.tanh(candidate) - state)
