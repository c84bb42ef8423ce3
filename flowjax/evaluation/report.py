"""The result of an evaluation, as a table, JSON and CSV."""

import csv
import io
import json
from dataclasses import dataclass, field
from typing import Any

from ..errors import FlowjaxError

Scores = dict[str, float | None]


@dataclass(frozen=True)
class DatasetReport:
    """The scores on one data set.

    Attributes:
        metrics: None where a metric's region is empty, or its masks are absent.
        protocol: the model, its settings, and how each metric was averaged.
        per_pair: each pair's own means, by the pair's name.
    """

    pairs: int
    metrics: Scores
    protocol: dict[str, Any]
    per_pair: dict[str, Scores] = field(repr=False)


class Report(dict[str, DatasetReport]):
    """A `DatasetReport` for each data set's name. `print` shows the table."""

    @property
    def metrics(self) -> Scores:
        """The metrics of the only data set."""
        if len(self) != 1:
            raise FlowjaxError(f"Choose a data set: report[name].metrics, of {', '.join(self)}.")
        return next(iter(self.values())).metrics

    def __str__(self) -> str:
        return "\n\n".join(_table(name, result) for name, result in self.items())

    def to_json(self) -> str:
        results = {
            name: {"pairs": result.pairs, "metrics": result.metrics, "protocol": result.protocol}
            for name, result in self.items()
        }
        return json.dumps(results, indent=2, default=str) + "\n"

    def to_csv(self) -> str:
        """One row per pair, and one column for each metric of any data set."""
        columns = dict.fromkeys(metric for result in self.values() for metric in result.metrics)
        text = io.StringIO()
        writer = csv.DictWriter(text, ["dataset", "pair", *columns])
        writer.writeheader()
        for name, result in self.items():
            for pair, scores in result.per_pair.items():
                # A spreadsheet would run a file name that looks like a formula.
                quote = "'" * pair.lstrip().startswith(("=", "+", "-", "@"))
                writer.writerow({"dataset": name, "pair": quote + pair, **scores})
        return text.getvalue()


def _table(name: str, result: DatasetReport) -> str:
    protocol = result.protocol
    shown = ("model", "predictions", "iterations", "dtype", "padding", "warm_start")
    settings = ", ".join(f"{key} {protocol[key]}" for key in shown if key in protocol)
    whole = f" of {protocol['expected_pairs']}" * (protocol["expected_pairs"] is not None)
    lines = [f"{name} ({protocol['split']}), {result.pairs}{whole} pairs: {settings}"]
    for metric, value in result.metrics.items():
        covered = protocol["pairs_with_masks"].get(metric)
        note = "" if covered is None else f", {covered} pairs have masks"
        number = "-" if value is None else f"{value:.4f}"
        lines.append(f"  {metric:<20}{number:>9}  {protocol['averaging'][metric]}{note}")
    return "\n".join(lines)
