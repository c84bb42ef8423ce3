"""Models, as Flax Linen modules."""

from .base import EncodedFrame, FlowModel
from .dip import DIP
from .output import FlowOutput
from .raft import RAFT
from .region_raft import RegionRAFT
from .registry import MODELS, create, name_of, options_of, with_options
from .s2f import S2F
from .sea_raft import SEARAFT, SEARAFTLong
from .spynet import SPyNet

__all__ = [
    "DIP",
    "MODELS",
    "RAFT",
    "S2F",
    "SEARAFT",
    "EncodedFrame",
    "FlowModel",
    "FlowOutput",
    "RegionRAFT",
    "SEARAFTLong",
    "SPyNet",
    "create",
    "name_of",
    "options_of",
    "with_options",
]
