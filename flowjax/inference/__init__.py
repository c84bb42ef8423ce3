"""Running a model on frames."""

from .estimator import Estimator, load
from .results import TwoWayFlow
from .warm_start import warm_start_flow

__all__ = ["Estimator", "TwoWayFlow", "load", "warm_start_flow"]
