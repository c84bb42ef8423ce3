"""Optical flow in JAX: `flowjax.load()(frame1, frame2)`.

Names are imported on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import devices as devices
    from . import hosts as hosts
    from . import layers as layers
    from . import losses as losses
    from . import metrics as metrics
    from . import models as models
    from . import ops as ops
    from .errors import FlowjaxError as FlowjaxError
    from .evaluation import evaluate as evaluate
    from .evaluation import write_submission as write_submission
    from .inference import Estimator as Estimator
    from .inference import export as export
    from .inference import load as load
    from .inference import warm_start_flow as warm_start_flow
    from .io import read_flow as read_flow
    from .io import read_frames as read_frames
    from .io import read_image as read_image
    from .io import write_flow as write_flow
    from .io import write_image as write_image
    from .training import train as train
    from .visualize import flow_to_color as flow_to_color
    from .weights import save_weights as save_weights

__version__ = "0.3.0"

_MODULES = ("devices", "hosts", "layers", "losses", "metrics", "models", "ops")
_HOMES = {
    "Estimator": "inference",
    "FlowjaxError": "errors",
    "evaluate": "evaluation",
    "export": "inference",
    "flow_to_color": "visualize",
    "load": "inference",
    "read_flow": "io",
    "read_frames": "io",
    "read_image": "io",
    "save_weights": "weights",
    "train": "training",
    "warm_start_flow": "inference",
    "write_flow": "io",
    "write_image": "io",
    "write_submission": "evaluation",
}
__all__ = [*_HOMES, *_MODULES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
