"""Scores the cascade on enlarged Sintel pairs, and the occlusion mask against Sintel's."""

import argparse
import dataclasses

import numpy as np
from frames import enlarged, enlarged_flow
from tabulate import tabulate

import flowjax
from flowjax.data import Pair, find_pairs, get_dataset, read_mask, read_pair
from flowjax.metrics import endpoint_error


def score_occlusion(estimate: flowjax.Estimator, pairs: list[Pair]) -> None:
    found, true = [], []
    for pair in pairs:
        mask = estimate.both_ways(*read_pair(pair)).forward_occluded
        found.append(mask)
        true.append(read_mask(pair, "occluded", mask.shape))
    hits, flagged, occluded = np.logical_and(found, true).sum(), np.sum(found), np.sum(true)
    print(
        f"Occlusion on {len(pairs)} pairs ({np.mean(true):.1%} occluded): precision "
        f"{hits / flagged:.2f}, recall {hits / occluded:.2f}, "
        f"F1 {2 * hits / (flagged + occluded):.2f}"
    )


def mean_error(estimate: flowjax.Estimator, pairs: list[Pair], size: tuple[int, ...]) -> float:
    errors = []
    for pair in pairs:
        flow = estimate(*(enlarged(frame, size) for frame in read_pair(pair)))
        truth = enlarged_flow(flowjax.read_flow(pair.flow)[0], size)
        errors.append(endpoint_error(flow, truth).mean())
    return float(np.mean(errors))


def main(arguments: argparse.Namespace) -> None:
    estimate = flowjax.load(weights=arguments.weights)
    masked = {}
    for name in ("sintel-clean", "sintel-final"):
        pairs = find_pairs(get_dataset(name), arguments.data_dir, "train")
        masked[name] = [pair for pair in pairs if pair.masks["occluded"].is_file()]
        score_occlusion(estimate, masked[name])
    variants = [dataclasses.replace(estimate, cascade=cascade) for cascade in (False, True)]
    rows = []
    for text in arguments.sizes:
        size = tuple(map(int, text.split("x")))
        rows.append([text, *(mean_error(v, masked["sintel-final"], size) for v in variants)])
    print(tabulate(rows, ["size", "plain", "cascade"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("data_dir")
    parser.add_argument("--sizes", nargs="*", default=["720x1280", "1080x1920", "2160x3840"])
    main(parser.parse_args())
