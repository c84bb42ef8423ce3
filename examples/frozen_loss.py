"""Flow as a frozen loss in another training loop: a smooth warp learns to cancel the motion.

Usage: python examples/frozen_loss.py FRAME1 FRAME2
"""

import sys

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

import flowjax
from flowjax import ops

SIZE = 96, 128
Shifts = Float[Array, "rows columns 2"]

estimate = flowjax.load(weights="region-raft-small-synthetic", iterations=3)
frames = np.stack([flowjax.read_image(path) for path in sys.argv[1:3]])
first, second = ops.resize(ops.to_unit_range(frames), SIZE)
optimizer = optax.adam(0.1)


def motion_left(shifts: Shifts) -> Float[Array, ""]:
    steadied = ops.warp(second, ops.resize(shifts, SIZE), "edge")
    # The gradient passes through the flow model to its frames. Its weights stay as they are.
    return abs(estimate.model.apply(estimate.variables, first, steadied).flow).mean()


@jax.jit
def step(shifts: Shifts, state: optax.OptState) -> tuple[Shifts, optax.OptState, Float[Array, ""]]:
    loss, gradient = jax.value_and_grad(motion_left)(shifts)
    updates, state = optimizer.update(gradient, state)
    return shifts + updates, state, loss


shifts = jax.numpy.zeros((3, 4, 2))
state, losses = optimizer.init(shifts), []
for _ in range(40):
    shifts, state, loss = step(shifts, state)
    losses.append(loss)
print(f"The motion went from {losses[0]:.3f} px to {losses[-1]:.3f} px.")
