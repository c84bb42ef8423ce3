"""Training: recipes, the pure step, the loop and checkpoints."""

from ..data.pipeline import DataSource
from ..data.synthetic import SceneOptions
from .recipe import Recipe
from .recipe_files import load_recipe
from .step import Batch, TrainState, train_step
from .trainer import TrainResult, train

__all__ = [
    "Batch",
    "DataSource",
    "Recipe",
    "SceneOptions",
    "TrainResult",
    "TrainState",
    "load_recipe",
    "train",
    "train_step",
]
