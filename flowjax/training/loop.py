"""The training loop. The host runs one step ahead of the devices, so they never wait for it."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool
from tqdm import tqdm

from .. import hosts
from ..devices import all_devices, check_memory, compiler_options, data_parallel, explaining_memory
from ..errors import FlowjaxError
from ..models import FlowModel
from .recipe import Recipe
from .run_folder import RunFolder
from .stages import Stage, stages_of
from .step import Batch, TrainState, train_step
from .validation import Validator

Scalars = dict[str, Array]
_LESS_MEMORY = "Raise accumulate, set rematerialise, or use a smaller crop."


def compile_step(
    model: FlowModel, recipe: Recipe, replicated: NamedSharding, stage: Stage | None = None
) -> jax.stages.Wrapped:
    """`train_step`, with a vote: if any device is given True, every host sees "stop"."""

    def step(
        state: TrainState, batch: Batch, votes: Bool[Array, " devices"]
    ) -> tuple[TrainState, Scalars]:
        state, scalars = train_step(model, recipe, state, batch, stage)
        return state, scalars | {"stop": votes.any()}

    return jax.jit(
        step, donate_argnums=0, out_shardings=replicated, compiler_options=compiler_options()
    )


@dataclass
class Loop:
    """`folder` is None on all processes but the first."""

    model: FlowModel
    recipe: Recipe
    folder: RunFolder | None
    validator: Validator
    stop_requested: Callable[[], bool]

    def run(self, host_state: TrainState, batches: Iterator[Batch]) -> TrainState:
        """Trains until the end or a request to stop. Takes and returns a state on the host."""
        recipe, (split, replicated) = self.recipe, data_parallel(all_devices())
        stages = stages_of(self.model, recipe)
        programs: dict[object, jax.stages.Compiled] = {}
        place = jax.make_array_from_process_local_data
        votes = {v: place(split, np.full(jax.local_device_count(), v)) for v in (False, True)}
        state = jax.tree.map(lambda leaf: place(replicated, np.array(leaf)), host_state)
        step, window, started = int(host_state.step), list[Scalars](), time.perf_counter()
        previous: Scalars | None = None

        def take_step(*arguments: Any) -> tuple[TrainState, Scalars]:
            stage, batch = next(s for s in reversed(stages) if s.first <= step), arguments[1]
            key = stage.first, jax.tree.map(jax.typeof, batch)  # A user's batches may vary.
            if key not in programs:
                traceable = compile_step(self.model, recipe, replicated, stage)
                programs[key] = traceable.lower(*arguments).compile()
                check_memory(programs[key], f"Batches of {batch.frames1.shape}", _LESS_MEMORY)
            return programs[key](*arguments)

        hidden = None if hosts.is_first() else True
        with (
            explaining_memory(_LESS_MEMORY),
            tqdm(initial=step, total=recipe.steps, unit="step", disable=hidden) as bar,
        ):
            while step < recipe.steps:
                batch = next(batches)
                state, scalars = take_step(state, batch, votes[self.stop_requested()])
                step += 1
                window.append(scalars)
                # This waits for the step before, while the new one is already queued.
                stopping = previous is not None and self._check(previous)
                previous = scalars
                bar.update()

                finished = step == recipe.steps
                validating = finished or step % recipe.validate_every == 0
                saving = finished or stopping or step % recipe.save_every == 0
                if validating or saving:
                    self._check(scalars)
                    # A copy, since the next step reuses the state's memory.
                    host_state = jax.tree.map(np.array, state)
                if validating or stopping or step % recipe.log_every == 0:
                    row = self._summarise(window, started)
                    self._report(step, row, host_state if validating else None, batch, bar)
                    window, started = [], time.perf_counter()
                if saving:
                    hosts.on_first(functools.partial(self._save, host_state))
                if stopping:
                    break
        return host_state

    def _check(self, scalars: Scalars) -> bool:
        """Whether a host asked to stop. All hosts read the same step's scalars, and so agree."""
        if (skipped := int(scalars["skipped_in_a_row"])) >= self.recipe.max_skipped:
            raise FlowjaxError(
                f"{skipped} steps in a row were not finite, and none reached the weights. "
                "Check the data, or lower learning_rate."
            )
        return bool(scalars["stop"])

    def _summarise(self, window: list[Scalars], started: float) -> dict[str, float]:
        """Means over the finite steps since the last line."""
        rows = jax.device_get(window)
        finite = [row for row in rows if not row["skipped_in_a_row"]] or rows
        means = {
            k: float(np.mean([r[k] for r in finite])) for k in ("loss", "epe", "gradient_norm")
        }
        return means | {
            "learning_rate": float(rows[-1]["learning_rate"]),
            "skipped": int(rows[-1]["skipped"]),
            "pairs_per_second": len(rows)
            * self.recipe.batch_size
            / (time.perf_counter() - started),
        }

    def _report(
        self,
        step: int,
        row: dict[str, float],
        validated: TrainState | None,
        batch: Batch,
        bar: tqdm,
    ) -> None:
        variables = validated and validated.released_variables
        scores = self.validator.scores(variables) if variables else {}

        def write() -> None:
            assert self.folder
            if variables and scores:
                self.folder.keep_if_best(*next(iter(scores.items())), variables)
            self.folder.log(
                step, row | scores, self.validator.picture(variables, batch) if variables else None
            )
            shown = {"loss": row["loss"], "epe": row["epe"], "pairs/s": row["pairs_per_second"]}
            bar.set_postfix(shown)
            if scores or bar.disable:  # A log file gets lines instead of a bar.
                left = (self.recipe.steps - step) * self.recipe.batch_size / row["pairs_per_second"]
                text = ", ".join(f"{name} {value:.3f}" for name, value in (shown | scores).items())
                bar.write(
                    f"step {step}/{self.recipe.steps}: {text}, {bar.format_interval(left)} left",
                    sys.stderr,
                )

        hosts.on_first(write)

    def _save(self, state: TrainState) -> None:
        assert self.folder
        self.folder.save(state)
