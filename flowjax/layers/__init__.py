"""Flax Linen blocks that the models share. All take a leading batch axis, and channels last."""

from .conv import Conv, ConvNorm
from .encoder import Encoder, ResidualBlock, encode_each
from .gru import ConvGRU
from .heads import BilinearUpsampler, ConvexUpsampler, FlowHead
from .motion import FineGrainedFlow, MotionEncoder
from .refinement import Refinement
from .strips import StripWeights

__all__ = [
    "BilinearUpsampler",
    "Conv",
    "ConvGRU",
    "ConvNorm",
    "ConvexUpsampler",
    "Encoder",
    "FineGrainedFlow",
    "FlowHead",
    "MotionEncoder",
    "Refinement",
    "ResidualBlock",
    "StripWeights",
    "encode_each",
]
