"""The one output type of all models."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import struct
from jaxtyping import Array, Bool, Float

from .. import ops

_Change = Callable[[Any], Any]


class FlowOutput(struct.PyTreeNode):
    """A model's result. Fields that the model or the call does not have are None.

    Attributes:
        flow: (u, v) in pixels from frame 1 to frame 2, at the frames' size.
        predictions: the same after every iteration.
        coarse_flow: flow on the model's own grid over the padded frames, in that grid's pixels.
        uncertainty: the expected log of the error's scale in pixels, from 0 (sure) to 10.
        mixtures: for each prediction, the parameters that `losses.laplace_mixture` reads.
        matched, occluded: S2F-IF's pixels that its matches explain, and that frame 2 does not show.
    """

    flow: Float[Array, "*batch height width 2"]
    predictions: Float[Array, "iterations *batch height width 2"] | None = None
    coarse_flow: Float[Array, "*batch rows columns 2"] | None = None
    uncertainty: Float[Array, "*batch height width"] | None = None
    mixtures: Float[Array, "iterations *batch height width 4"] | None = None
    matched: Bool[Array, "*batch height width"] | None = None
    occluded: Bool[Array, "*batch height width"] | None = None

    def _map(self, flows: _Change, others: _Change) -> "FlowOutput":
        """Changes the fields that have the frames' size."""

        def mask(x: Any) -> Any:
            return others(x[..., None].astype("float32"))[..., 0] > 0.5

        return self.replace(
            matched=jax.tree.map(mask, self.matched),
            occluded=jax.tree.map(mask, self.occluded),
            flow=flows(self.flow),
            predictions=jax.tree.map(flows, self.predictions),
            uncertainty=jax.tree.map(lambda x: others(x[..., None])[..., 0], self.uncertainty),
            mixtures=jax.tree.map(others, self.mixtures),
        )

    def crop(self, padding: ops.Padding) -> "FlowOutput":
        return self._map(padding.crop, padding.crop)

    def resize(self, size: tuple[int, ...], *, antialias: bool = True) -> "FlowOutput":
        if self.flow.shape[-3:-1] == size:
            return self
        options: dict[str, Any] = {"size": size, "antialias": antialias}
        return self._map(*(functools.partial(f, **options) for f in (ops.resize_flow, ops.resize)))

    def select(self, index: int) -> "FlowOutput":
        """One pair's result out of a batch."""
        sequences = {"predictions": self.predictions, "mixtures": self.mixtures}
        result = jax.tree.map(lambda field: field[index], self.replace(**dict.fromkeys(sequences)))
        return result.replace(**jax.tree.map(lambda field: field[:, index], sequences))
