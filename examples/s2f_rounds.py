"""Draws S2F-IF's rounds, one to a row: what is still unmatched, the flow, and what is occluded.

Usage: python examples/s2f_rounds.py FRAME1 FRAME2 PICTURE
"""

import sys

import jax
import numpy as np

import flowjax
from flowjax.models import s2f

first, second, picture = sys.argv[1:]
frames = flowjax.ops.to_unit_range(
    np.stack([flowjax.read_image(first), flowjax.read_image(second)])
)
rounds = jax.jit(s2f.slow_to_fast, static_argnums=1)(frames, 3, s2f.Settings())

frame = 255 * frames[0]
unmatched = np.where(rounds.matched[..., None], frame / 5, frame)
occluded = np.where(rounds.occluded[..., None], (255, 0, 0), frame)
rows = np.concatenate([unmatched, flowjax.flow_to_color(rounds.flow), occluded], axis=2)
flowjax.write_image(picture, np.vstack(rows).astype(np.uint8))
