"""Convolution layers. They compute in the type of their input, from float32 parameters."""

import math
from typing import Any, Literal, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.nn.initializers import Initializer

from .. import ops
from ..ops.normalization import NORM_EPSILON
from ..ops.types import FeatureMap

Norm = Literal["instance", "batch", "none"]
Target = TypeVar("Target", bound=Any)

# Names the values that are worth keeping for the backward pass.
COSTLY = "costly"

he_fan_out = nn.initializers.variance_scaling(2, "fan_out", "normal")


def recomputed(target: Target, *, train: bool, everything: bool, **options: Any) -> Target:
    """Wraps a module or method so that its backward pass recomputes instead of storing.

    In training, whatever is not `COSTLY` is always recomputed, since storing it takes longer.
    """
    if not train and not everything:
        return target
    kept = jax.checkpoint_policies.save_only_these_names(*[COSTLY] * (not everything))
    return nn.remat(target, policy=kept, **options)


def fan_in_uniform(fan_in: int) -> Initializer:
    """PyTorch's default for kernels and biases: uniform within ±1/√fan_in."""

    def initialise(key, shape, dtype=jnp.float32, out_sharding=None):  # type: ignore[no-untyped-def]
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return initialise


class Conv(nn.Module):
    """A 2D convolution with PyTorch's padding and, unless `*_init` is given, its initialisation."""

    features: int
    size: int | tuple[int, int]
    stride: int = 1
    dilation: int = 1
    use_bias: bool = True
    kernel_init: Initializer | None = None
    bias_init: Initializer | None = None

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        size = (self.size, self.size) if isinstance(self.size, int) else self.size
        default = fan_in_uniform(math.prod(size) * x.shape[-1])
        shape = (*size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init or default, shape, jnp.float32)
        y = ops.convolve(x, kernel, stride=self.stride, dilation=self.dilation)
        y = checkpoint_name(y, COSTLY)
        if not self.use_bias:
            return y
        bias = self.param("bias", self.bias_init or default, (self.features,), jnp.float32)
        return y + bias.astype(y.dtype)


class ConvNorm(nn.Module):
    """A convolution and a norm. Batch norm uses its stored statistics unless `batch_statistics`."""

    features: int
    size: int
    stride: int = 1
    norm: Norm = "instance"
    batch_statistics: bool = False

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        x = Conv(self.features, self.size, self.stride, kernel_init=he_fan_out, name="conv")(x)
        if self.norm == "instance":
            return ops.instance_norm(x)
        if self.norm == "batch":
            return nn.BatchNorm(
                use_running_average=not self.batch_statistics,
                momentum=0.9,
                epsilon=NORM_EPSILON,
                dtype=x.dtype,
                name="norm",
            )(x)
        return x
