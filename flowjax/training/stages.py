"""A run as one stage or, level by level, as several of equal length."""

from typing import NamedTuple

from ..errors import FlowjaxError
from ..models import FlowModel
from .recipe import Recipe


class Stage(NamedTuple):
    """It has its own schedule and a fresh optimiser, for `steps` that start after `first`."""

    model: FlowModel
    first: int
    steps: int


def stages_of(model: FlowModel, recipe: Recipe) -> list[Stage]:
    models = model.training_stages(*recipe.crop) if recipe.level_by_level else [model]
    if recipe.steps < len(models):
        raise FlowjaxError(f"{len(models)} levels need more than {recipe.steps} steps.")
    ends = [recipe.steps * number // len(models) for number in range(len(models) + 1)]
    return [
        Stage(m, first, end - first) for m, first, end in zip(models, ends, ends[1:], strict=False)
    ]
