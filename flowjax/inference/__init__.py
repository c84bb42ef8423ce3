"""Running a model on frames."""

from .estimator import Estimator, load
from .exporting import export
from .results import TwoWayFlow
from .warm_start import warm_start_flow

__all__ = ["Estimator", "TwoWayFlow", "export", "load", "warm_start_flow"]
