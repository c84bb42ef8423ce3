"""Where the flow under evaluation comes from: an estimator, any function, or a folder of files."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from .. import hosts, io, ops
from ..data import Dataset, Pair, find_pairs, get_dataset, read_pair
from ..errors import FlowjaxError
from ..inference import Estimator
from ..io.flow_formats import Flow
from ..io.images import Frame
from ..io.prefetch import prefetch
from ..models import name_of, options_of
from .batching import PendingFlow, predict_in_batches
from .protocols import PROTOCOLS

Source = Estimator | Callable[[Frame, Frame], ArrayLike] | io.PathLike
Result = TypeVar("Result")

# Where a benchmark's submission keeps its files, if not at the top.
SUBMISSION_FOLDERS = {"sintel-clean": "clean", "sintel-final": "final", "kitti-2015": "flow"}


@dataclass(frozen=True)
class Settings:
    """How to run an estimator. None means the benchmark's own setting.

    Attributes:
        iterations: refinement steps. This goes before the count given to `flowjax.load`.
        padding: "centred" or "bottom".
        warm_start: start each pair of a sequence from the flow of the one before.
        batch_size: pairs per device. It changes the speed, not the result.
        progress: show a progress bar, if stderr is a terminal.
    """

    iterations: int | None = None
    padding: ops.PaddingMode | None = None
    warm_start: bool = False
    batch_size: int = 1
    progress: bool = True

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise FlowjaxError(f"batch_size must be 1 or more, but is {self.batch_size}.")


@dataclass(frozen=True)
class Task:
    """One split of one data set."""

    dataset: Dataset
    split: str
    pairs: list[Pair]


def named_datasets(names: str | Sequence[str]) -> list[Dataset]:
    return [get_dataset(name) for name in ([names] if isinstance(names, str) else names)]


def find_tasks(
    datasets: str | Sequence[str], data_dir: io.PathLike | Sequence[io.PathLike], split: str | None
) -> list[Task]:
    """Finds every data set before any is run, so that a wrong folder fails at once."""
    chosen = named_datasets(datasets)
    folders = [data_dir] if isinstance(data_dir, str | os.PathLike) else list(data_dir)
    if len({dataset.name for dataset in chosen}) < len(chosen):
        raise FlowjaxError("A data set is named twice.")
    if len(folders) not in (1, len(chosen)):
        raise FlowjaxError(f"Give one folder for all {len(chosen)} data sets, or one for each.")
    return [
        Task(dataset, part := split or dataset.default_split, find_pairs(dataset, folder, part))
        for dataset, folder in zip(chosen, folders * len(chosen), strict=False)
    ]


def map_predictions(
    function: Callable[[Pair, Flow], Result], source: Source, task: Task, settings: Settings
) -> tuple[dict[Pair, Result], dict[str, Any]]:
    """Applies `function` to each pair's flow, in threads. Also returns a record of the source."""
    if isinstance(source, Estimator):
        flows, record = _from_estimator(source, task, settings)
    elif settings.iterations is not None or settings.padding or settings.warm_start:
        raise FlowjaxError("Iterations, padding and warm start apply to flowjax's own models only.")
    elif callable(source):
        flows = _from_function(source, task.pairs)
        record = {"model": getattr(source, "__qualname__", type(source).__name__)}
    else:
        flows, record = _from_folder(Path(source), task), {"predictions": os.fspath(source)}

    ahead = 8 + 2 * settings.batch_size * jax.local_device_count()
    results = prefetch(lambda item: (item[0], function(item[0], item[1]())), flows, ahead)
    hidden = None if settings.progress and hosts.is_first() else True
    with tqdm(results, task.dataset.name, len(task.pairs), unit="pair", disable=hidden) as bar:
        by_pair = dict(iter(bar))
    return {pair: by_pair[pair] for pair in task.pairs}, record


def _from_estimator(
    estimator: Estimator, task: Task, settings: Settings
) -> tuple[Iterator[tuple[Pair, PendingFlow]], dict[str, Any]]:
    protocol = PROTOCOLS[task.dataset.name]
    if not estimator.model.follows_raft_protocol:
        protocol = replace(protocol, iterations=None, padding="centred")
    counts = (
        settings.iterations,
        estimator.iterations,
        protocol.iterations,
        estimator.model.iterations,
    )
    estimator = estimator.with_iterations(next(count for count in counts if count is not None))
    estimator = replace(estimator, cascade=bool(estimator.cascade))  # No protocol has one.
    if estimator.cascade and settings.warm_start:
        raise FlowjaxError("A pair starts from either the cascade or the pair before: choose one.")
    if estimator.scale != 1 and settings.padding == "bottom":
        raise FlowjaxError("Rescaled frames are always padded evenly: leave the padding out.")
    padding = settings.padding or (protocol.padding if estimator.scale == 1 else "centred")
    record = {
        "model": name_of(estimator.model),
        "weights": estimator.weights,
        **options_of(estimator.model),
        "dtype": jnp.dtype(estimator.model.dtype).name,
        "padding": padding,
        "scale": estimator.scale,
        "cascade": estimator.cascade,
        "warm_start": settings.warm_start,
        "device": jax.local_devices()[0].device_kind,
    }
    flows = predict_in_batches(
        estimator,
        task.pairs,
        padding=padding,
        warm_start=settings.warm_start,
        batch_size=settings.batch_size,
    )
    return flows, record


def _from_function(
    estimate: Callable[[Frame, Frame], ArrayLike], pairs: list[Pair]
) -> Iterator[tuple[Pair, PendingFlow]]:
    for pair, (frame1, frame2) in zip(pairs, prefetch(read_pair, pairs, 4), strict=True):
        flow = np.asarray(estimate(frame1, frame2)).copy()  # The function may reuse its buffer.
        if flow.shape != (expected := (*frame1.shape[:2], 2)):
            raise FlowjaxError(
                f"Expected flow as {expected} for {pair.name}, but got {flow.shape}."
            )
        yield pair, functools.partial(np.asarray, flow)


def _from_folder(folder: Path, task: Task) -> Iterator[tuple[Pair, PendingFlow]]:
    """Files are named after their pair: in the folder, or in its subfolder for the data set."""
    name = task.dataset.name
    roots = folder / name, folder / SUBMISSION_FOLDERS.get(name, name), folder
    root = next((root for root in roots if root.is_dir()), folder)
    files = {}
    for pair in task.pairs:
        found = [path for s in io.FLOW_FORMATS if (path := root / f"{pair.name}{s}").is_file()]
        if len(found) > 1:  # Beside a flow file, a PNG is its picture.
            found = [path for path in found if path.suffix != ".png"]
        if len(found) != 1:
            raise FlowjaxError(
                f"Expected one prediction {root / pair.name}{{{','.join(io.FLOW_FORMATS)}}}, "
                f"but found {len(found)}."
            )
        files[pair] = found[0]
    return ((pair, functools.partial(_read_prediction, path)) for pair, path in files.items())


def _read_prediction(path: Path) -> Flow:
    flow, valid = io.read_flow(path)
    flow[~valid] = np.nan
    return flow
