"""flowjax's weights file, PyTorch import, our own weights and the published ones."""

from .bundled import BUNDLED
from .loading import load_weights
from .published import CHECKPOINTS, DEFAULT_CHECKPOINTS, cache_folder
from .tensors import Variables
from .weights_file import save_weights

__all__ = [
    "BUNDLED",
    "CHECKPOINTS",
    "DEFAULT_CHECKPOINTS",
    "Variables",
    "cache_folder",
    "load_weights",
    "save_weights",
]
