"""Convolution with PyTorch's padding, in the form that is fastest on each platform."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .types import FeatureMap, Kernel
from .winograd import TILES, winograd_convolve, winograd_with_gradient

# Without this, accelerators round float32 operands to 8 or 11 bits. It costs bfloat16 nothing.
EXACT = lax.Precision.HIGHEST

# Below these sizes Winograd's transforms cost more than its smaller products save.
_WINOGRAD_MIN_CHANNELS = {3: 32, 5: 32, 7: 16}  # By the kernel's longer side.
_WINOGRAD_MIN_PIXELS = 256
# The CPU's own convolution is three to four times slower with so few channels out, or in a stem.
_FEW_CHANNELS = 6
_FOLD_MAX_OUTPUTS = 32  # A wider stem is fast as it is.
_LAYOUT = "NHWC", "HWIO", "NHWC"


_reverse_mode_only = contextvars.ContextVar("reverse_mode_only", default=False)


@contextlib.contextmanager
def reverse_mode_only(enabled: bool = True) -> Iterator[None]:
    """Convolutions traced inside give up `jax.jvp` for far faster float32 gradients on the CPU."""
    token = _reverse_mode_only.set(enabled)
    try:
        yield
    finally:
        _reverse_mode_only.reset(token)


def convolve(x: FeatureMap, kernel: Kernel, *, stride: int = 1, dilation: int = 1) -> FeatureMap:
    """Cross-correlates in `x`'s type, with half the kernel's reach of zeros on every side.

    Kernel sides are odd. With a stride of 2 that padding differs from XLA's "SAME", and
    checkpoints depend on it.
    """
    return _convolve(x, kernel, stride, dilation, _reverse_mode_only.get())


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _convolve(
    x: FeatureMap, kernel: Kernel, stride: int, dilation: int, reverse_only: bool
) -> FeatureMap:
    kernel = kernel.astype(x.dtype)
    rows, columns, inputs, outputs = kernel.shape
    # Not with a stride: JAX 0.11's GPU compiler aborts on a product of a strided slice.
    if rows == columns == stride == 1:
        return jnp.matmul(x, kernel[0, 0], precision=EXACT)
    if x.dtype == jnp.float32 and not reverse_only:
        return _fastest(x, kernel, stride, dilation)
    if x.dtype == jnp.float32:
        # Under shard_map, a custom gradient needs the kernel to vary over the same devices as x.
        return _tuned(x, kernel + jnp.zeros_like(x, shape=()), stride, dilation)
    if stride > 1:  # Padding the stem's three channels to eight would add too much work.
        return _direct(x, kernel, stride, dilation)
    # Tensor cores take channels in eights. Left to cuDNN, the padding costs extra kernels.
    x = jnp.pad(x, [(0, 0)] * 3 + [(0, -inputs % 8)])
    kernel = jnp.pad(kernel, [(0, 0), (0, 0), (0, -inputs % 8), (0, -outputs % 8)])
    return _direct(x, kernel, stride, dilation)[..., :outputs]


@jax.jit
def convolve_depthwise(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """`convolve` of each channel by itself, with a kernel of one input."""

    def by_shifts(x: FeatureMap, kernel: Kernel) -> FeatureMap:  # 15 times XLA's own on a CPU.
        (_, height, width, _), size = x.shape, kernel.shape[:2]
        x = jnp.pad(x, [(0, 0), *((side // 2,) * 2 for side in size), (0, 0)])
        terms = (x[:, i : i + height, j : j + width] * kernel[i, j, 0] for i, j in np.ndindex(size))
        return functools.reduce(jnp.add, terms)

    grouped = functools.partial(_direct, groups=x.shape[3])
    return lax.platform_dependent(x, kernel.astype(x.dtype), cpu=by_shifts, default=grouped)


def _direct(
    x: FeatureMap, kernel: Kernel, stride: int = 1, dilation: int = 1, groups: int = 1
) -> FeatureMap:
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(dilation * (side // 2),) * 2 for side in kernel.shape[:2]],
        rhs_dilation=(dilation, dilation),
        dimension_numbers=_LAYOUT,
        feature_group_count=groups,
        precision=EXACT,
    )


def _suits_winograd(x: FeatureMap, kernel: Kernel, stride: int, dilation: int) -> bool:
    return (
        stride == dilation == 1
        and kernel.shape[:2] in TILES
        and min(kernel.shape[2:]) >= _WINOGRAD_MIN_CHANNELS[max(kernel.shape[:2])]
        and x.size // x.shape[3] >= _WINOGRAD_MIN_PIXELS
    )


@jax.custom_jvp
def _winograd_on_cpu(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    return lax.platform_dependent(x, kernel, cpu=winograd_convolve, default=_direct)


# Differentiating Winograd's form would keep its enlarged tiles, and scatter them back slowly.
_winograd_on_cpu.defjvps(
    lambda x_tangent, _, x, kernel: _direct(x_tangent, kernel),
    lambda kernel_tangent, _, x, kernel: _direct(x, kernel_tangent),
)


def _fastest(x: FeatureMap, kernel: Kernel, stride: int, dilation: int) -> FeatureMap:
    if _suits_winograd(x, kernel, stride, dilation):
        return _winograd_on_cpu(x, kernel)
    direct = functools.partial(_direct, stride=stride, dilation=dilation)
    rows, _, inputs, outputs = kernel.shape
    if (stride, dilation) == (2, 1) and inputs <= _FEW_CHANNELS and outputs <= _FOLD_MAX_OUTPUTS:
        return lax.platform_dependent(x, kernel, cpu=_folded, default=direct)
    if stride == dilation == 1 and rows > 3 and outputs <= _FEW_CHANNELS < inputs:
        return lax.platform_dependent(x, kernel, cpu=_by_rows, default=direct)
    return direct(x, kernel)


def _folded(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """A stride of 2 as one of 1, with each 2x2 pixels as the channels of one."""

    def fold(maps: FeatureMap, before: list[int]) -> FeatureMap:
        sides = zip(maps.shape[1:3], before, strict=True)
        maps = jnp.pad(maps, [(0, 0), *((n, (n + side) % 2) for side, n in sides), (0, 0)])
        batch, height, width, channels = maps.shape
        blocks = maps.reshape(batch, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
        return blocks.reshape(batch, height // 2, width // 2, 4 * channels)

    reach = [side // 2 for side in kernel.shape[:2]]
    kernel = jnp.moveaxis(fold(jnp.moveaxis(kernel, 3, 0), [r % 2 for r in reach]), 0, 3)
    # The convolution does the padding: on a map that is padded already, it is six times slower.
    padding = [(r - r // 2, r // 2) for r in reach]
    return lax.conv_general_dilated(fold(x, [0, 0]), kernel, (1, 1), padding, None, None, _LAYOUT)


def _by_rows(x: FeatureMap, kernel: Kernel) -> FeatureMap:
    """Each row of the kernel as further output channels, which are then shifted and summed."""
    (rows, columns, inputs, outputs), height = kernel.shape, x.shape[1]
    y = _direct(x, kernel.transpose(1, 2, 0, 3).reshape(1, columns, inputs, rows * outputs))
    y = jnp.pad(y, [(0, 0), (rows // 2,) * 2, (0, 0), (0, 0)])
    terms = (part[:, i : i + height] for i, part in enumerate(jnp.split(y, rows, axis=3)))
    return functools.reduce(jnp.add, terms)


_tuned = jax.custom_vjp(_fastest, nondiff_argnums=(2, 3))


def _mirror(kernel: Kernel) -> Kernel:
    """With a stride of 1, convolving with this is the transpose of convolving with `kernel`."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _tuned_backward(
    stride: int, dilation: int, inputs: tuple[FeatureMap, Kernel], cotangent: FeatureMap
) -> tuple[FeatureMap, Kernel]:
    x, kernel = inputs

    def plainly() -> tuple[FeatureMap, Kernel]:
        direct = functools.partial(_direct, stride=stride, dilation=dilation)
        return jax.vjp(direct, x, kernel)[1](cotangent)

    def on_cpu() -> tuple[FeatureMap, Kernel]:
        if _suits_winograd(x, kernel, stride, dilation):
            # The mirrored convolution's kernel gradient is ours, and shares its transformed input.
            gradient, mirrored = winograd_with_gradient(cotangent, _mirror(kernel), x)
            assert mirrored is not None
            return gradient, _mirror(mirrored)
        gradient = plainly()[0] if stride > 1 else _fastest(cotangent, _mirror(kernel), 1, dilation)
        return gradient, _gradient_by_patches(x, kernel, cotangent, stride, dilation)

    return lax.platform_dependent(cpu=on_cpu, default=plainly)


_tuned.defvjp(lambda x, kernel, *steps: (_fastest(x, kernel, *steps), (x, kernel)), _tuned_backward)


def _gradient_by_patches(
    x: FeatureMap, kernel: Kernel, cotangent: FeatureMap, stride: int, dilation: int
) -> Kernel:
    """The kernel's, as a matrix product. XLA's own is up to 50 times slower with few channels."""
    rows, columns, inputs, outputs = kernel.shape
    if stride == 1 and outputs < inputs:  # Take patches of the narrower side.
        return _mirror(_gradient_by_patches(cotangent, _mirror(kernel), x, stride, dilation))
    reach = [dilation * (side // 2) for side in (rows, columns)]
    patches = jnp.pad(x, [(0, 0), (reach[0],) * 2, (reach[1],) * 2, (0, 0)])
    for axis, taps in ((2, columns), (1, rows)):
        span = x.shape[axis]
        shifted = (
            lax.slice_in_dim(patches, i * dilation, i * dilation + span, stride, axis)
            for i in range(taps)
        )
        patches = jnp.concatenate(list(shifted), axis=-1)
    product = jnp.einsum(
        "tc,td->cd", patches.reshape(-1, patches.shape[3]), cotangent.reshape(-1, outputs)
    )
    return product.reshape(kernel.shape)
