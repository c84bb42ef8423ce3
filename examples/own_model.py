"""A new model from flowjax's layers, trained by flowjax's trainer.

Usage: python examples/own_model.py WORKDIR STEPS
It learns in about 1000 steps.
"""

import sys

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

import flowjax
from flowjax import layers, ops
from flowjax.models import FlowModel, FlowOutput


class TinyFlow(FlowModel):
    """RAFT's loop on one narrow encoder, whose features are also the context."""

    width: int = 32

    def setup(self) -> None:
        self.encoder = layers.Encoder(self.width, widths=(16, 24, 32), blocks=(1, 1, 1))
        self.refinement = layers.Refinement(
            layers.MotionEncoder(score_widths=(48,), flow_widths=(16,), features=self.width),
            [layers.ConvGRU(self.width, inputs=2 * self.width)],
            layers.FlowHead(self.width),
            layers.BilinearUpsampler(),
        )

    def estimate(
        self,
        first: Float[Array, "batch height width 3"],
        second: Float[Array, "batch height width 3"],
        initial_flow: Float[Array, "batch rows columns 2"],
        *,
        all_predictions: bool,
        train: bool,
    ) -> FlowOutput:
        features = layers.encode_each(self.encoder, 2 * first - 1, 2 * second - 1, train=train)
        flow, coarse_flow, predictions = self.refinement(
            ops.BatchLookup.of(*features, radius=3),
            jnp.tanh(features[0]),
            nn.relu(features[0]),
            initial_flow,
            iterations=self.iterations,
            train=train,
            all_predictions=all_predictions,
        )
        return FlowOutput(flow, predictions, coarse_flow)


if __name__ == "__main__":
    workdir, steps = sys.argv[1:]
    # With AdamW, so narrow a model predicts no motion for many hundreds of steps.
    muon = {"optimizer": "muon", "weight_decay": 0.2}
    flowjax.train("quickstart", workdir, model=TinyFlow(), steps=int(steps), **muon)
    print(flowjax.load(TinyFlow(), workdir).model)
