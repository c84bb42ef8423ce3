"""Hiding what is matched from the next round."""

import jax.numpy as jnp

from .images import Mask, Planes


def mask_matched(lab: Planes, matched: Mask) -> Planes:
    """Black where it is matched. A small object then stands alone, whatever lay around it."""
    return jnp.where(matched, 0, lab)
