"""Running a model on frames."""

from .estimator import Estimator, load
from .warm_start import warm_start_flow

__all__ = ["Estimator", "load", "warm_start_flow"]
