"""DIP: Zheng et al., "Deep Inverse Patchmatch for High-Resolution Optical Flow", CVPR 2022."""

import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import layers, ops
from ..errors import FlowjaxError
from ..layers.heads import CoarseFlow
from ..layers.patchmatch import Propagation
from ..ops.types import FeatureMap
from .base import FlowModel, FrameFeatures
from .output import FlowOutput

_MAX_OFFSET = 256  # The reach of the first random flow, in pixels of the frame.
_LEAST_SIDE = 40  # The adaptive pyramid halves a level only while one side has this many cells.
_PIXELS_PER_LEVEL = 32  # A warm start adds a level for each such length of its longest vector.


class DIP(FlowModel):
    """Learned PatchMatch at 1/16 and 1/4 resolution. It builds no volume, so memory is linear.

    Attributes:
        iterations: rounds of propagation and search at each level.
        levels: 2, or 3 for the variant that also works at 1/8.
        propagation: "inverse", as published; "per-neighbour", its form in the paper's text;
            "forward"; or "off".
        neighbours: 4 or 8.
        search_radius: 0 switches the search off.
        noise_seed: of the initial flow. With a "noise" key among `rngs`, that decides instead.
    """

    levels: int = 2
    propagation: Propagation = "inverse"
    neighbours: int = 4
    search_radius: int = 2
    noise_seed: int = 20

    stride: ClassVar[int] = 4
    starts_from_zero: ClassVar[bool] = False
    follows_raft_protocol: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.check_choices(
            levels=(2, 3),
            propagation=("inverse", "per-neighbour", "forward", "off"),
            neighbours=(4, 8),
            search_radius=(0, 1, 2, 3, 4),
        )
        if self.propagation == "off" and not self.search_radius:
            raise FlowjaxError("DIP needs at least one of propagation and search.")
        if type(self.noise_seed) is not int or not 0 <= self.noise_seed < 2**32:
            raise FlowjaxError(f"noise_seed must be from 0 to 2^32 - 1, not {self.noise_seed!r}.")
        super().__post_init__()

    def setup(self) -> None:
        self.feature_encoder = layers.Encoder(
            256, strides=(1, 2, 1), always_project=True, rematerialise=self.rematerialise
        )
        self.patchmatch = layers.PatchMatch(
            self.propagation, self.neighbours, self.search_radius, self.rematerialise
        )

    @nn.nowrap
    def padding_for(
        self, height: int, width: int, mode: ops.PaddingMode = "centred"
    ) -> ops.Padding:
        return ops.Padding.to_multiple(height, width, 16, mode, black=True)

    def frame_features(
        self, *frames: Float[Array, "batch height width 3"], train: bool
    ) -> list[FeatureMap]:
        bgr = [batch[..., ::-1] for batch in frames]
        return [
            f.features for f in FrameFeatures.of(self.feature_encoder, bgr, self.dtype, train=train)
        ]

    def estimate(
        self,
        first: FeatureMap,
        second: FeatureMap,
        initial_flow: CoarseFlow | None,
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        flags = {"iterations": self.iterations, "train": train, "all_predictions": all_predictions}
        if self.levels == 2 and initial_flow is None:
            results = self._two_levels(first, second, **flags)
        else:
            results = self._adaptive_levels(first, second, initial_flow, **flags)
        flow, coarse_flow, _ = results[-1]
        if not all_predictions:
            return FlowOutput(flow, None, coarse_flow)
        predictions = [ops.upsample_bilinear(p, flow.shape[1] // p.shape[2]) for *_, p in results]
        return FlowOutput(flow, jnp.concatenate(predictions), coarse_flow)

    def _two_levels(self, first: FeatureMap, second: FeatureMap, **flags: Any) -> list[Any]:
        state, context = _state_and_context(first)
        coarse = [ops.halve(ops.halve(x)) for x in (first, second, state, context)]
        coarse.append(_MAX_OFFSET / 16 * self._noise(coarse[0]))
        start = self.patchmatch(*coarse, **flags)
        return [start, self.patchmatch(first, second, state, context, start[0], **flags)]

    def _adaptive_levels(
        self, first: FeatureMap, second: FeatureMap, initial_flow: CoarseFlow | None, **flags: Any
    ) -> list[Any]:
        """Each pair enters the pyramid at its own level; without a previous flow, at the top."""
        levels = 1 + sum(max(first.shape[1:3]) >> level >= _LEAST_SIDE for level in range(2))
        pyramid = list(zip(*(ops.mean_pyramid(x, levels) for x in (first, second)), strict=True))
        previous = (
            jnp.zeros_like(first[..., :2], jnp.float32) if initial_flow is None else initial_flow
        )
        squares = jnp.square(jax.lax.stop_gradient(previous)).sum(-1, keepdims=True)
        longest = self.stride * jnp.sqrt(squares.max(axis=(1, 2), keepdims=True))
        cold = longest == 0
        entry = jnp.where(cold, levels, jnp.ceil(longest / _PIXELS_PER_LEVEL).clip(1, levels)) - 1

        def refine(block: layers.PatchMatch, own: Array, others: Array, flow: Array) -> Any:
            return block(own, others, *_state_and_context(own), flow, **flags)

        results: list[Any] = []
        for level in reversed(range(levels)):
            features, others = pyramid[level]
            noise, size = self._noise(features), features.shape[1:3]
            reach = jnp.where(cold, _MAX_OFFSET / 2 ** (levels + 1), 16)
            flow = ops.resize_flow_aligned(previous, size) + reach * noise
            if results:
                passed_on = ops.resize_flow_aligned(results[-1][0], size) + 4 * noise
                flow = jnp.where(entry > level, passed_on, flow)

            run: Any = refine
            if level and initial_flow is not None and not flags["all_predictions"]:
                run = functools.partial(nn.cond, (entry >= level).any(), refine, _skip)
            results.append(run(self.patchmatch, features, others, flow))
        return results

    def _noise(self, like: FeatureMap) -> CoarseFlow:
        """Uniform in ±1. Without a key it is PyTorch's, the same for every pair of a batch."""
        batch, rows, columns, _ = like.shape
        zeros = jnp.zeros_like(like[..., :2], jnp.float32)
        if self.has_rng("noise"):
            return (
                zeros
                + 2 * jax.random.uniform(self.make_rng("noise"), (batch, rows, columns, 2))
                - 1
            )
        twister = np.random.RandomState(self.noise_seed)
        words = twister.randint(0, 2**32, (2, rows, columns), np.uint32)
        return zeros + np.moveaxis(words % 2**24 / 2**23 - 1, 0, -1).astype(np.float32)


def _state_and_context(features: FeatureMap) -> tuple[FeatureMap, FeatureMap]:
    state, context = jnp.split(features, 2, axis=-1)
    return jnp.tanh(state), nn.relu(context)


def _skip(_: layers.PatchMatch, first: FeatureMap, second: FeatureMap, flow: CoarseFlow) -> Any:
    """A level that no pair uses."""
    return flow.repeat(4, axis=1).repeat(4, axis=2), flow, None
