"""flowjax's side of a benchmark: the public estimator, or the trainer's own step."""

import functools
import json
import sys
import timeit
from collections.abc import Callable

import jax
import numpy as np
from floor import count_operations
from worker import Case, reply, serve

import flowjax
from flowjax.devices import data_parallel
from flowjax.training import Batch, Recipe, TrainState, batches, train_step
from flowjax.training.loop import compile_step
from flowjax.training.trainer import training_model

# The step to time; a count of its operations in a given dtype; and what to measure afterwards.
Job = tuple[Callable[[], None], Callable[[str], int], Callable[[], dict[str, float]]]


def model_options(case: Case) -> dict[str, int]:
    return {"levels": 6} if case.model == "spynet" else {}  # As many as BasicSR runs.


def inference(case: Case) -> Job:
    # Untrained region-weighted models have strip factors of 0.88, so the weighting is really run.
    options = {"iterations": case.iterations, "dtype": case.dtype} | model_options(case)
    estimate = flowjax.load(case.model, "random", correlation=case.correlation, **options)
    frames = jax.block_until_ready(jax.device_put(case.frames()))

    def operations(dtype: str) -> int:
        return count_operations(
            estimate.model.clone(dtype=dtype).apply, estimate.variables, *frames
        )

    def step() -> None:
        estimate(*frames).block_until_ready()

    return step, operations, dict


def training(case: Case) -> Job:
    crop = case.height, case.width
    recipe = Recipe(
        case.model,
        model_options(case),
        iterations=case.iterations,
        dtype=case.dtype,
        correlation=case.correlation,
        crop=crop,
        batch_size=case.batch,
    )
    model, (split, replicated) = training_model(recipe), data_parallel(jax.local_devices()[:1])
    state = TrainState.create(recipe, flowjax.load(model, "random").variables)
    state = jax.device_put(jax.tree.map(np.array, state), replicated)
    truth = np.ones((case.batch, *crop, 2), np.float32)
    batch, votes = jax.device_put((Batch(*case.frames(), truth), np.array([False])), split)
    compiled = compile_step(model, recipe, replicated)

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(compiled(state, batch, votes))

    def operations(dtype: str) -> int:
        return count_operations(
            functools.partial(train_step, model.clone(dtype=dtype), recipe), state, batch
        )

    def time_scenes() -> dict[str, float]:
        scenes = batches.synthetic_batches(batches.scene_generator(recipe, split), recipe, split, 0)
        times = timeit.repeat(lambda: jax.block_until_ready(next(scenes)), number=1, repeat=6)
        return {"scene_seconds": min(times)}

    return step, operations, time_scenes


def main(case: Case) -> None:
    step, operations, measure_more = (training if case.training else inference)(case)
    device = jax.local_devices()[0]
    serve(
        step,
        lambda: (device.memory_stats() or {}).get("peak_bytes_in_use"),
        device=device.device_kind,
        versions=f"jax {jax.__version__}",
    )
    # These come last, so that they add nothing to the peak memory and warm no cache.
    direct = operations("bfloat16")  # Winograd's form is for float32 on the CPU only.
    as_run = operations(case.dtype) if device.platform == "cpu" else direct
    reply(direct_operations=direct, operations=as_run, **measure_more())


if __name__ == "__main__":
    main(Case(**json.loads(sys.argv[1])))
