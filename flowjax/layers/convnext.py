"""SEA-RAFT's replacement for the GRU."""

import flax.linen as nn
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from .. import ops
from ..ops.convolution import EXACT
from ..ops.types import FeatureMap
from .conv import COSTLY, Conv, fan_in_uniform


class ConvNextUnit(nn.Module):
    """A ConvNeXt block over [state, context, motion], and a 1x1 convolution to the new state.

    All three have `features` channels. Like `ConvGRU`, it computes the context's share once.
    """

    features: int = 128

    def setup(self) -> None:
        channels, hidden = 3 * self.features, 4 * self.features

        def layer(name: str, *shape: int) -> tuple[jnp.ndarray, ...]:
            init = fan_in_uniform(shape[0] * shape[1] * shape[2])
            parts = {"kernel": shape, "bias": shape[3:]}
            return tuple(self.param(f"{name}_{k}", init, s, jnp.float32) for k, s in parts.items())

        self.depthwise = layer("depthwise", 7, 7, 1, channels)
        self.norm = nn.LayerNorm(epsilon=1e-6, use_fast_variance=False)
        self.expand = Conv(hidden, 1)
        self.reduce = layer("reduce", 1, 1, hidden, channels)
        self.gamma = self.param("gamma", nn.initializers.constant(1e-6), (channels,), jnp.float32)
        self.final = layer("final", 1, 1, channels, self.features)

    @nn.nowrap
    def _terms(self, x: FeatureMap, part: int) -> tuple[FeatureMap, FeatureMap]:
        """One input's depthwise convolution, and its share of the shortcut's 1x1 one."""
        own = slice(part * self.features, (part + 1) * self.features)
        mixed = checkpoint_name(ops.convolve_depthwise(x, self.depthwise[0][..., own]), COSTLY)
        return mixed, ops.convolve(x, self.final[0][:, :, own])

    def context_terms(self, context: FeatureMap) -> tuple[FeatureMap, FeatureMap]:
        return self._terms(context, 1)

    def __call__(
        self, state: FeatureMap, motion: FeatureMap, context: tuple[FeatureMap, FeatureMap]
    ) -> FeatureMap:
        mixed, shortcuts = zip(self._terms(state, 0), context, self._terms(motion, 2), strict=True)
        x = self.norm(jnp.concatenate(mixed, axis=-1) + self.depthwise[1]).astype(state.dtype)
        hidden = nn.gelu(self.expand(x), approximate=False)
        # No activation separates the block's last layer from the final one, so they run as one.
        final = self.gamma[:, None] * self.final[0][0, 0]
        kernel, bias = (jnp.matmul(part, final, precision=EXACT) for part in self.reduce)
        branch = ops.convolve(hidden, kernel) + (bias + self.final[1]).astype(state.dtype)
        return checkpoint_name(sum(shortcuts, branch), COSTLY)
