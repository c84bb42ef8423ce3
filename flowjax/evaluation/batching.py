"""Runs an estimator over a list of pairs, in batches that span all local devices."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

from .. import ops
from ..data import Pair, read_pair
from ..devices import data_parallel
from ..inference import Estimator, warm_start_flow
from ..inference.compilation import run_compiled
from ..inference.procedure import Procedure
from ..io.flow_formats import Flow
from ..io.prefetch import prefetch
from ..models import FlowOutput

# Calling it waits for the flow. So the next batch starts while other threads collect this one.
PendingFlow = Callable[[], Flow]

_MAX_OPEN_BATCHES = 8  # One per frame size: a folder of many sizes must not pile up in memory.


class _Job(NamedTuple):
    pair: Pair
    padding: ops.Padding
    frame1: Shaped[np.ndarray, "1 height width 3"]
    frame2: Shaped[np.ndarray, "1 height width 3"]


def split_into_runs(pairs: Sequence[Pair], warm_start: bool) -> list[list[Pair]]:
    """Runs in which each pair starts from the one before. A new scene or a gap ends one."""
    runs: list[list[Pair]] = []
    for pair in pairs:
        if not (warm_start and runs and pair.follows(runs[-1][-1])):
            runs.append([])
        runs[-1].append(pair)
    return runs


def _interleave(runs: list[list[Pair]], lanes: int) -> Iterator[Pair]:
    """Takes one pair from each of `lanes` runs in turn, so that a batch holds independent pairs."""
    queue = collections.deque(collections.deque(run) for run in runs)
    while queue:
        active = [queue.popleft() for _ in range(min(lanes, len(queue)))]
        yield from (run.popleft() for run in active)
        queue.extendleft(run for run in reversed(active) if run)


def _batches(jobs: Iterator[_Job], size: int, previous: dict[Pair, Pair]) -> Iterator[list[_Job]]:
    """Groups jobs of one padded shape. A pair comes in a later batch than its `previous` one."""
    open_batches: dict[object, list[_Job]] = {}
    for job in jobs:
        for key, batch in list(open_batches.items()):
            if any(other.pair == previous.get(job.pair) for other in batch):
                yield open_batches.pop(key)
        key = job.frame1.shape, job.frame1.dtype, job.frame2.dtype
        open_batches.setdefault(key, []).append(job)
        if len(open_batches[key]) == size:
            yield open_batches.pop(key)
        if len(open_batches) > _MAX_OPEN_BATCHES:
            yield open_batches.pop(next(iter(open_batches)))
    yield from open_batches.values()


def predict_in_batches(
    estimator: Estimator,
    pairs: Sequence[Pair],
    *,
    padding: ops.PaddingMode,
    warm_start: bool,
    batch_size: int,
) -> Iterator[tuple[Pair, PendingFlow]]:
    """Yields every pair once, in no fixed order. `batch_size` counts pairs per device."""
    split, replicated = data_parallel(jax.local_devices())
    size = batch_size * jax.local_device_count()
    procedure, variables = estimator.procedure, jax.device_put(estimator.variables, replicated)
    runs = split_into_runs(pairs, warm_start)
    previous = {later: pair for run in runs for pair, later in itertools.pairwise(run)}
    continued = set(previous.values())
    results: dict[Pair, tuple[FlowOutput, int]] = {}

    def read(pair: Pair) -> _Job:
        return _Job(pair, *estimator.prepare(*read_pair(pair), padding))

    def initial_flow(job: _Job) -> Flow:
        if job.pair in previous:
            output, index = results.pop(previous[job.pair])
            return warm_start_flow(np.asarray(output.coarse_flow)[index])
        grid = estimator.model.grid_for(*procedure.working_size(*job.frame1.shape[1:3]))
        return np.zeros((*grid, 2), np.float32)

    def on_devices(arrays: list[np.ndarray]) -> jax.Array:
        # A short batch is filled up with copies, whose results nobody reads, and compiles nothing.
        return jax.device_put(np.stack(arrays + arrays[-1:] * (size - len(arrays))), split)

    for batch in _batches(prefetch(read, _interleave(runs, size), 8 + 2 * size), size, previous):
        (output,) = run_compiled(
            Procedure.pair,
            procedure,
            variables,
            on_devices([job.frame1[0] for job in batch]),
            on_devices([job.frame2[0] for job in batch]),
            on_devices([initial_flow(job) for job in batch]) if warm_start else None,
        )
        for index, job in enumerate(batch):
            if job.pair in continued:
                results[job.pair] = output, index
            yield job.pair, functools.partial(_collect, output.flow, index, job.padding)


def _collect(flows: jax.Array, index: int, padding: ops.Padding) -> Flow:
    return padding.crop(np.asarray(flows)[index])
