"""Scoring flow on benchmarks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax

from .. import hosts
from ..data import Pair
from ..errors import FlowjaxError
from ..io import PathLike
from ..io.flow_formats import Flow
from .batching import split_into_runs
from .comparison import Comparison
from .protocols import PROTOCOLS, Tally
from .report import DatasetReport, Report
from .sources import Settings, Source, Task, find_tasks, map_predictions


def evaluate(
    source: Source,
    datasets: str | Sequence[str],
    data_dir: PathLike | Sequence[PathLike],
    *,
    split: str | None = None,
    **settings: Any,
) -> Report:
    """Scores flow under each benchmark's own protocol. Hosts that have joined share the pairs.

    Args:
        source: an estimator from `flowjax.load`, any function from two frames to flow, or a folder
            of ready-made predictions.
        datasets: one name or several.
        data_dir: the data set's folder or the one above it; or one folder for each data set.
        split: by default "val" where there is one, and otherwise the split with ground truth.
        **settings: `iterations`, `padding`, `warm_start`, `batch_size`, `progress`; see `Settings`.
    """
    if split == "test":
        raise FlowjaxError("A test split has no public ground truth. Write a submission instead.")
    tasks, chosen = find_tasks(datasets, data_dir, split), Settings(**settings)
    return Report({task.dataset.name: score_task(source, task, chosen) for task in tasks})


def score_task(source: Source, task: Task, settings: Settings) -> DatasetReport:
    protocol = PROTOCOLS[task.dataset.name]

    def score(pair: Pair, flow: Flow) -> dict[str, Tally | None]:
        comparison = Comparison(pair, flow, task.dataset.flow_scale, protocol.max_true_flow)
        return {name: metric.tally(comparison) for name, metric in protocol.metrics.items()}

    def score_own_share() -> tuple[dict[str, Any], dict[str, Any]]:
        # Whole runs go to one host, so that warm starts are the same on any number of them.
        runs = split_into_runs(task.pairs, settings.warm_start)
        pairs = [pair for run in runs[jax.process_index() :: jax.process_count()] for pair in run]
        rows, record = map_predictions(score, source, replace(task, pairs=pairs), settings)
        return {pair.name: row for pair, row in rows.items()}, record

    shares = hosts.gather(hosts.on_each(score_own_share))
    rows, record = {name: row for share, _ in shares for name, row in share.items()}, shares[0][1]
    if rows.keys() != {pair.name for pair in task.pairs}:
        raise FlowjaxError(f"The hosts find different pairs of {task.dataset.name}.")
    tallies = {
        pair: {name: tally and Tally(*tally) for name, tally in rows[pair.name].items()}
        for pair in task.pairs
    }
    by_metric = {name: [row[name] for row in tallies.values()] for name in protocol.metrics}
    covered = {name: len(column) - column.count(None) for name, column in by_metric.items()}
    return DatasetReport(
        pairs=len(tallies),
        metrics={name: m.average(by_metric[name]) for name, m in protocol.metrics.items()},
        protocol={
            "split": task.split,
            "expected_pairs": task.dataset.splits[task.split],
            **record,
            "max_true_flow": protocol.max_true_flow,
            "averaging": {name: metric.averaging for name, metric in protocol.metrics.items()},
            "pairs_with_masks": {name: n for name, n in covered.items() if n < len(tallies)},
        },
        per_pair={
            pair.name: {name: tally.mean if tally else None for name, tally in row.items()}
            for pair, row in tallies.items()
        },
    )
