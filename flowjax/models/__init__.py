"""Models, as Flax Linen modules."""

from .base import FlowModel, FlowOutput
from .raft import RAFT
from .region_raft import RegionRAFT
from .registry import MODELS, create, name_of, options_of, with_options

__all__ = [
    "MODELS",
    "RAFT",
    "FlowModel",
    "FlowOutput",
    "RegionRAFT",
    "create",
    "name_of",
    "options_of",
    "with_options",
]
