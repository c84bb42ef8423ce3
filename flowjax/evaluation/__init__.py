"""Benchmark protocols, reports and submissions."""

from .report import DatasetReport, Report
from .scoring import evaluate
from .sources import Settings
from .submission import write_submission

__all__ = ["DatasetReport", "Report", "Settings", "evaluate", "write_submission"]
