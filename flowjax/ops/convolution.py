"""Convolution with PyTorch's padding, in the form that is fastest on each platform."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from .types import FeatureMap, Kernel
from .winograd import TILES, winograd_convolve

# Below these sizes Winograd's transforms cost more than its smaller products save.
_WINOGRAD_MIN_CHANNELS = 32
_WINOGRAD_MIN_PIXELS = 1024

# Without this, accelerators round float32 operands to 8 or 11 bits. It costs bfloat16 nothing.
EXACT = lax.Precision.HIGHEST


@functools.partial(jax.jit, static_argnames=("stride", "dilation"))
def convolve(x: FeatureMap, kernel: Kernel, *, stride: int = 1, dilation: int = 1) -> FeatureMap:
    """Cross-correlates in `x`'s type, with half the kernel's reach of zeros on every side.

    With a stride of 2 that padding differs from XLA's "SAME", and checkpoints depend on it.
    """
    kernel = kernel.astype(x.dtype)
    rows, columns, inputs, outputs = kernel.shape
    if rows == columns == 1:
        return jnp.matmul(x[:, ::stride, ::stride], kernel[0, 0], precision=EXACT)
    suits_winograd = (
        stride == dilation == 1
        and x.dtype == jnp.float32
        and (rows, columns) in TILES
        and min(inputs, outputs) >= _WINOGRAD_MIN_CHANNELS
        and x.shape[1] * x.shape[2] >= _WINOGRAD_MIN_PIXELS
    )
    return _winograd_on_cpu(x, kernel) if suits_winograd else _direct(x, kernel, stride, dilation)


def _direct(x: FeatureMap, kernel: Kernel, stride: int = 1, dilation: int = 1) -> FeatureMap:
    padding = [(dilation * (side // 2),) * 2 for side in kernel.shape[:2]]
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=padding,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=EXACT,
    )


@jax.custom_jvp
def _winograd_on_cpu(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    return lax.platform_dependent(x, kernel, cpu=winograd_convolve, default=_direct)


# Differentiating Winograd's form would keep its enlarged inputs alive until the backward pass.
_winograd_on_cpu.defjvps(
    lambda x_tangent, _, x, kernel: _direct(x_tangent, kernel),
    lambda kernel_tangent, _, x, kernel: _direct(x, kernel_tangent),
)
