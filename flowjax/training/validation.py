"""Scores and pictures of the weights during training."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from .. import ops
from ..errors import FlowjaxError
from ..evaluation.scoring import score_task
from ..evaluation.sources import Settings, find_tasks
from ..inference import Estimator
from ..metrics import endpoint_error, flow_length
from ..models import FlowModel
from ..visualize import flow_to_color
from ..weights import Variables
from .recipe import Recipe
from .step import VALIDATION_SCENES, Batch

SYNTHETIC = "synthetic"
_SYNTHETIC_PAIRS = 128  # At least; whole batches are scored.


class Validator:
    """Finds its data at once, so that a wrong folder fails before training starts."""

    def __init__(
        self, model: FlowModel, recipe: Recipe, generate: Callable[[int, int], Batch]
    ) -> None:
        self._model, self._recipe, self._generate = model, recipe, generate
        self._tasks = {}
        for name in recipe.validation:
            if name != SYNTHETIC:
                dataset, _, split = name.partition(":")
                if recipe.data_dir is None or split == "test":
                    raise FlowjaxError(f"Validation on {name} needs ground truth in data_dir.")
                self._tasks[name] = find_tasks(dataset, recipe.data_dir, split or None)[0]
        self._errors = jax.jit(self._mean_errors)

    def scores(self, variables: Variables) -> dict[str, float]:
        """Keys like "kitti-2015/epe", in the recipe's order. Every host has to call this."""
        scores: dict[str, float] = {}
        for name in self._recipe.validation:
            if name == SYNTHETIC:
                steps = range(-(-_SYNTHETIC_PAIRS // self._recipe.batch_size))
                errors = [
                    self._errors(variables, self._generate(VALIDATION_SCENES, n)) for n in steps
                ]
                epe, zero = np.mean(jax.device_get(errors), axis=0, dtype=float)
                metrics = {"epe": epe, "zero_flow_epe": zero}
            else:
                report = score_task(
                    Estimator(self._model, variables), self._tasks[name], Settings()
                )
                metrics = {metric: report.metrics[metric] for metric in ("epe", "fl_all")}
            scores |= {f"{name}/{k}": float(np.nan if v is None else v) for k, v in metrics.items()}
        return scores

    def _mean_errors(self, variables: Variables, batch: Batch) -> Array:
        flow = Estimator(self._model, variables, cascade=False)(batch.frames1, batch.frames2)
        return jnp.stack(
            [endpoint_error(jnp.asarray(flow), batch.flow).mean(), flow_length(batch.flow).mean()]
        )

    def picture(self, variables: Variables, batch: Batch) -> UInt8[np.ndarray, "height width 3"]:
        """This host's first pair: frame 1, the true flow and the predicted one, on one scale."""
        pair = jax.tree.map(lambda rows: np.asarray(rows.addressable_data(0))[0], batch)
        flow = Estimator(self._model, variables, cascade=False)(pair.frames1, pair.frames2)
        known = np.ones(flow.shape[:2], bool)
        valid = np.hstack([known if pair.valid is None else pair.valid, known])
        frame = np.asarray(ops.to_unit_range(ops.to_rgb_batch(pair.frames1)))[0].clip(0, 1)
        colours = flow_to_color(np.hstack([pair.flow, flow]), valid)
        return np.hstack([(255 * frame).astype(np.uint8), colours])
