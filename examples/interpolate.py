"""Makes the frame halfway between two, by carrying both along half of their flow.

Usage: python examples/interpolate.py FRAME1 FRAME2 OUTPUT
"""

import sys

import numpy as np

import flowjax
from flowjax import ops

first, second, output = sys.argv[1:]
frames = np.stack([flowjax.read_image(first), flowjax.read_image(second)])
both = flowjax.load(weights="region-raft-small-synthetic").both_ways(*frames)
halfway = np.stack([both.forward, both.backward]) / 2
# Where several pixels land, one that both frames show is in front.
weights = np.where(np.stack([both.forward_occluded, both.backward_occluded]), 0.01, 1)[..., None]

frames = ops.to_unit_range(frames)
carried = ops.splat(np.concatenate([weights * frames, weights], -1), halfway, normalise=False)
colour, weight = np.split(np.sum(carried, axis=0), [3], axis=-1)
# A trace of the plain blend fills what neither frame reaches.
middle = (colour + 1e-4 * frames.mean(axis=0)) / (weight + 1e-4)
flowjax.write_image(output, np.rint(255 * middle).astype(np.uint8))
