"""Data sets, read straight from their folders."""

from .datasets import DATASETS, Dataset, find_pairs, get_dataset
from .pairs import Pair, read_mask, read_pair, read_truth

__all__ = [
    "DATASETS",
    "Dataset",
    "Pair",
    "find_pairs",
    "get_dataset",
    "read_mask",
    "read_pair",
    "read_truth",
]
