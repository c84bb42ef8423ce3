"""Synthetic scenes with exact flow and occlusion, generated on the device from a random key.

The ingredients follow Sun et al., "AutoFlow", 2021: layers with holes, varied motion, and effects.
"""

from .scene import Scene, SceneOptions, generate_scene

__all__ = ["Scene", "SceneOptions", "generate_scene"]
