"""Flax Linen blocks that the models share. All take a leading batch axis, and channels last."""

from .conv import Conv, ConvNorm
from .convnext import ConvNextUnit
from .encoder import Encoder, ResidualBlock, encode_each
from .gru import ConvGRU
from .heads import BilinearUpsampler, ConvexUpsampler, FlowHead
from .motion import FineGrainedFlow, MotionEncoder
from .patchmatch import PatchMatch
from .refinement import Refinement, UpdateBlock, iterate
from .strips import StripWeights

__all__ = [
    "BilinearUpsampler",
    "Conv",
    "ConvGRU",
    "ConvNextUnit",
    "ConvNorm",
    "ConvexUpsampler",
    "Encoder",
    "FineGrainedFlow",
    "FlowHead",
    "MotionEncoder",
    "PatchMatch",
    "Refinement",
    "ResidualBlock",
    "StripWeights",
    "UpdateBlock",
    "encode_each",
    "iterate",
]
