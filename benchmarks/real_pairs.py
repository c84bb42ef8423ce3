"""Mean endpoint error on Sintel, KITTI and Middlebury, with each pair counting once."""

import argparse

import numpy as np
from tabulate import tabulate

import flowjax

BENCHMARKS = {
    "Sintel": ["sintel-clean", "sintel-final"],
    "KITTI": ["kitti-2012", "kitti-2015"],
    "Middlebury": ["middlebury"],
}


def mean_errors(estimate: flowjax.Estimator, data_dir: str) -> dict[str, float]:
    means = {}
    for benchmark, names in BENCHMARKS.items():
        report = flowjax.evaluate(estimate, names, data_dir, padding="centred")
        errors = [pair["epe"] for name in names for pair in report[name].per_pair.values()]
        means[benchmark] = float(np.mean(errors))
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("weights", nargs="+")
    parser.add_argument("--iterations", type=int, default=12)
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    rows = []
    for weights in arguments.weights:
        estimate = flowjax.load(
            weights=weights, iterations=arguments.iterations, dtype=arguments.dtype
        )
        rows.append({"weights": weights} | mean_errors(estimate, arguments.data_dir))
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))
