"""Fine-tunes RAFT-small with and without the region-weighted parts, and compares them seed by seed.

A seed gives both the same batches. Run it again to resume.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from real_pairs import BENCHMARKS, mean_errors
from tabulate import tabulate

import flowjax


def main(arguments: argparse.Namespace) -> None:
    def score(weights: Path | str) -> list[float]:
        estimate = flowjax.load(weights=weights, iterations=12)
        return list(mean_errors(estimate, arguments.data_dir).values())

    def fine_tune(model: str, seed: int) -> Path:
        folder = arguments.workdir / f"{model}-{seed}"
        fields = {"init_weights": arguments.start, "seed": seed}
        if not flowjax.train(arguments.recipe, folder, model=model, **fields).finished:
            sys.exit("Stopped. Run the same command again to resume.")
        return folder

    without, with_parts = (
        np.array([score(fine_tune(model, seed)) for seed in range(arguments.seeds)])
        for model in ("raft-small", "region-raft-small")
    )
    rows = [["start", *(f"{error:.3f}" for error in score(arguments.start))]]
    results = {"without": without, "with": with_parts, "with - without": with_parts - without}
    for name, errors in results.items():
        rows.append([name, *(f"{e.mean():.3f} ± {e.std(ddof=1):.3f}" for e in errors.T)])
    print(tabulate(rows, ["mean ± deviation over seeds", *BENCHMARKS], "github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", help="RAFT-small's weights")
    parser.add_argument("data_dir", help="with Sintel, KITTI and Middlebury")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--recipe", default="ablation-small")
    parser.add_argument("--seeds", type=int, default=3)
    main(parser.parse_args())
