"""A run's folder: its lock, its recipe, and what is written there. Only process 0 opens it."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from flax import traverse_util

from .. import io
from ..data.pipeline import DataSource
from ..errors import FlowjaxError
from ..models import FlowModel
from ..weights import Variables, save_weights
from ..weights.loading import RUN_WEIGHTS
from .checkpoints import Checkpoints
from .logs import Logs
from .recipe import FREE_FIELDS, Recipe
from .step import TrainState

FORMAT_VERSION = 1
_BEST = "best.safetensors"


def _with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """A field's default is what runs did before the field existed."""
    sources = [dataclasses.asdict(DataSource(s["dataset"])) | s for s in stored.get("data", ())]
    defaults = dataclasses.asdict(Recipe())
    nested = {"data": sources, "synthetic": defaults["synthetic"] | stored.get("synthetic", {})}
    return json.loads(json.dumps(defaults | stored | nested))


class RunFolder:
    """`description` is the resolved recipe, with whatever else decides the result."""

    def __init__(
        self,
        path: io.PathLike,
        model: FlowModel,
        description: dict[str, Any],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._path, self._model = io.as_path(path), model
        self._path.mkdir(parents=True, exist_ok=True)
        if isinstance(self._path, Path):
            try:  # The system holds this lock, so it ends with the process, however that ends.
                cleanup.enter_context(filelock.FileLock(self._path / ".lock", timeout=0))
            except filelock.Timeout:
                raise FlowjaxError(f"Another trainer is using {path}.") from None
        text = json.dumps({"format_version": FORMAT_VERSION, **description}, indent=2, default=str)
        self._check_same_run(json.loads(text))
        io.write_whole(self._path / "recipe.json", text.encode())

        checkpoints = self._path / "checkpoints"
        self.checkpoints = Checkpoints(
            checkpoints.resolve() if isinstance(checkpoints, Path) else checkpoints
        )
        cleanup.callback(self.checkpoints.close)
        self._logs = Logs(self._path, self.checkpoints.latest_step or 0)

    def _check_same_run(self, new: dict[str, Any]) -> None:
        """A folder in which nothing was saved yet may start over with any recipe."""
        names = {entry.name for entry in self._path.iterdir()}
        saved = names & {RUN_WEIGHTS, _BEST} or any(self._path.glob("checkpoints/*"))
        if not saved and ("recipe.json" in names or not names & {"metrics.jsonl", "checkpoints"}):
            return
        try:
            old = json.loads((self._path / "recipe.json").read_text())
        except (FileNotFoundError, ValueError):
            raise FlowjaxError(
                f"{self._path} holds results, but no readable recipe.json. Choose another folder."
            ) from None
        if old.get("format_version") != FORMAT_VERSION:
            raise FlowjaxError(f"{self._path} was written by a newer flowjax: upgrade it.")
        before, after = (
            traverse_util.flatten_dict(fields, sep=".") for fields in (_with_defaults(old), new)
        )
        changes = [
            f"\n  {name}: {before.get(name)} -> {after.get(name)}"
            for name in before | after
            if before.get(name) != after.get(name) and name not in FREE_FIELDS
        ]
        if changes:
            raise FlowjaxError(
                f"{self._path} holds a run with another recipe:{''.join(changes)}\n"
                f"Choose a new folder. To start from its weights, add --init-weights {self._path}."
            )

    def log(self, step: int, scalars: Mapping[str, float], picture: np.ndarray | None) -> None:
        self._logs.write(step, scalars, picture)

    def keep_if_best(self, name: str, score: float, variables: Variables) -> None:
        """Call it before logging `score`. Lower is better."""
        earlier = (row[name] for row in self._logs.history if row.get(name) is not None)
        if score < min(earlier, default=math.inf):
            save_weights(self._path / _BEST, self._model, variables)

    def save(self, state: TrainState) -> None:
        """The checkpoint goes last: a run that has it has everything else of that step."""
        save_weights(self._path / RUN_WEIGHTS, self._model, state.released_variables)
        self.checkpoints.save(state)
