"""Models, as Flax Linen modules."""

from .base import EncodedFrame, FlowModel, FlowOutput
from .raft import RAFT
from .region_raft import RegionRAFT
from .registry import MODELS, create, name_of, options_of, with_options

__all__ = [
    "MODELS",
    "RAFT",
    "EncodedFrame",
    "FlowModel",
    "FlowOutput",
    "RegionRAFT",
    "create",
    "name_of",
    "options_of",
    "with_options",
]
