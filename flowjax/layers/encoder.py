"""The residual encoder that turns frames into feature maps."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..ops.types import FeatureMap
from .conv import Conv, ConvNorm, Norm, he_fan_out, recomputed

# At 1080p, keeping the blocks' convolutions for the backward pass would take 1 GB for each frame.
_REMATERIALISE_ABOVE_PIXELS = 2**20


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut or, as a bottleneck, a narrow 3x3 between two 1x1."""

    features: int
    stride: int = 1
    bottleneck: bool = False
    conv: Callable[..., nn.Module] = ConvNorm
    always_project: bool = False  # A 1x1 convolution on the shortcut even where shapes agree.

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        wide, narrow = self.features, self.features // 4
        layers = (
            [(narrow, 1, 1), (narrow, 3, self.stride), (wide, 1, 1)]
            if self.bottleneck
            else [(wide, 3, self.stride), (wide, 3, 1)]
        )
        branch = x
        for number, (features, size, stride) in enumerate(layers, 1):
            branch = nn.relu(self.conv(features, size, stride, name=f"layer{number}")(branch))
        if self.always_project or self.stride > 1 or x.shape[-1] != wide:
            x = self.conv(wide, 1, self.stride, name="shortcut")(x)
        return nn.relu(x + branch)


class Encoder(nn.Module):
    """A 7x7 stem that halves the resolution, and stages of residual blocks."""

    features: int
    widths: tuple[int, ...] = (64, 96, 128)
    bottleneck: bool = False
    norm: Norm = "instance"
    freeze_batch_norm: bool = False
    rematerialise: bool = False  # Recompute each block in the backward pass, to save memory.
    blocks: tuple[int, ...] = (2, 2, 2)
    strides: tuple[int, ...] = (1, 2, 2)
    always_project: bool = False

    @nn.compact
    def __call__(
        self, frames: Float[Array, "batch height width channels"], *, train: bool = False
    ) -> FeatureMap:
        learning = train and not self.freeze_batch_norm
        conv = functools.partial(ConvNorm, norm=self.norm, batch_statistics=learning)
        x = nn.relu(conv(self.widths[0], 7, 2, name="stem")(frames))
        large = frames.shape[1] * frames.shape[2] > _REMATERIALISE_ABOVE_PIXELS
        make_block = recomputed(ResidualBlock, train=train, everything=self.rematerialise or large)
        for stage, width in enumerate(self.widths):
            for block in range(self.blocks[stage]):
                stride, name = 1 if block else self.strides[stage], f"stage{stage + 1}_block{block}"
                x = make_block(
                    width, stride, self.bottleneck, conv, self.always_project, name=name
                )(x)
        return Conv(self.features, 1, kernel_init=he_fan_out, name="head")(x)


def encode_each(
    encoder: Encoder, *frames: Float[Array, "batch height width 3"], train: bool
) -> list[FeatureMap]:
    """Several batches through one encoder, each with its own norm statistics."""
    # In training, a loop would copy all that the backward pass needs.
    if train or encoder.is_initializing() or len(frames) == 1:
        return [encoder(batch, train=train) for batch in frames]
    # As a loop, the encoder is traced and compiled once.
    scan = nn.scan(
        lambda encoder, _, batch: (None, encoder(batch)),
        variable_broadcast=True,
        check_constancy_invariants=False,
    )
    return list(scan(encoder, None, jnp.stack(frames))[1])
