"""A flowjax model inside a Flax NNX module, fine-tuned by NNX's optimiser.

Usage: python examples/with_nnx.py FRAME
"""

import sys

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, UInt8

import flowjax

Frame = UInt8[Array, "height width 3"]


class Flow(nnx.Module):
    def __init__(self, estimate: flowjax.Estimator) -> None:
        self.model, others = estimate.model, dict(estimate.variables)
        self.params = nnx.data(jax.tree.map(nnx.Param, others.pop("params")))
        self.others = nnx.data(jax.tree.map(nnx.Variable, others))

    def __call__(self, frame1: Frame, frame2: Frame) -> Float[Array, "height width 2"]:
        variables = jax.tree.map(
            lambda variable: variable[...],
            {"params": self.params, **self.others},
            is_leaf=lambda node: isinstance(node, nnx.Variable),
        )
        return self.model.apply(variables, frame1, frame2).flow


@nnx.jit
def step(flow: Flow, optimizer: nnx.Optimizer, frame: Frame) -> Float[Array, ""]:
    def loss(flow: Flow) -> Float[Array, ""]:
        # Frame 2 is cut 6 px further left, so everything moves 6 px to the right.
        return abs(flow(frame[:, 6:], frame[:, :-6]) - np.array([6, 0])).mean()

    value, gradient = nnx.value_and_grad(loss)(flow)
    optimizer.update(flow, gradient)
    return value


flow = Flow(flowjax.load(weights="region-raft-small-synthetic", iterations=2))
optimizer = nnx.Optimizer(flow, optax.adam(5e-5), wrt=nnx.Param)
frame = flowjax.read_image(sys.argv[1])[:64, :86]
losses = [step(flow, optimizer, frame) for _ in range(20)]
print(f"The flow's error went from {losses[0]:.3f} px to {losses[-1]:.3f} px.")
