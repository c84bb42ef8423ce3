"""Files for the benchmarks' servers."""

import functools
import logging
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import io
from ..data import Pair
from ..errors import FlowjaxError
from ..io.flow_formats import KITTI_RANGE, Flow
from .sources import (
    SUBMISSION_FOLDERS,
    Settings,
    Source,
    find_tasks,
    map_predictions,
    named_datasets,
)

_log = logging.getLogger(__name__)
_SUFFIXES = {
    "sintel-clean": ".flo",
    "sintel-final": ".flo",
    "kitti-2012": ".png",
    "kitti-2015": ".png",
    "spring": ".flo5",
    "middlebury": ".flo",
}
_ZIPPED = ("kitti-2012", "kitti-2015", "middlebury")  # The others have their own packing programs.


def write_submission(
    source: Source,
    datasets: str | Sequence[str],
    data_dir: io.PathLike | Sequence[io.PathLike],
    output: io.PathLike,
    *,
    split: str | None = None,
    **settings: Any,
) -> Path:
    """Writes the test split's flow into a new folder, in each benchmark's format and layout.

    The arguments are those of `evaluate`. The folder appears only once it is complete.
    """
    if jax.process_count() > 1 or not isinstance(io.as_path(output), Path):
        raise FlowjaxError("A submission is written by one host, to a local folder.")
    folder = Path(output).expanduser().resolve()
    if folder.exists() and any(folder.iterdir()):
        raise FlowjaxError(f"{output} is not empty. A submission needs a folder of its own.")
    for name in (dataset.name for dataset in named_datasets(datasets)):
        if name not in _SUFFIXES:
            raise FlowjaxError(f"{name} takes no submissions. These do: {', '.join(_SUFFIXES)}.")
    tasks, chosen = find_tasks(datasets, data_dir, split or "test"), Settings(**settings)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        staged = Path(scratch, "submission")
        for task in tasks:
            name = task.dataset.name
            write = functools.partial(_write, staged / SUBMISSION_FOLDERS.get(name, ""), name)
            files, _ = map_predictions(write, source, task, chosen)
            if name in _ZIPPED:
                with zipfile.ZipFile(staged / f"{name}.zip", "w") as archive:
                    for file in files.values():
                        archive.write(file, file.relative_to(staged))
        staged.replace(folder)
    return folder


def _write(folder: Path, dataset: str, pair: Pair, flow: Flow) -> Path:
    if not np.isfinite(flow).all():
        raise FlowjaxError(f"The flow for {pair.name} has NaN or invalid vectors.")
    path = folder / f"{pair.name}{_SUFFIXES[dataset]}"
    if path.suffix == ".png" and (flow != (clipped := flow.clip(*KITTI_RANGE))).any():
        _log.warning(f"{pair.name}: flow beyond ±512 px is clipped, as KITTI's format requires.")
        flow = clipped
    io.write_flow(path, flow)
    return path
