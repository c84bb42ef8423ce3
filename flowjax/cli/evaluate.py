"""Score a model, or ready-made predictions, on benchmarks; or write a submission."""

import argparse

from ..errors import FlowjaxError
from .safety import check_outputs, check_reports, weights_files
from .shared import (
    add_estimator_arguments,
    add_host_arguments,
    join_hosts,
    load_estimator,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset",
        nargs="+",
        action="extend",
        required=True,
        help="sintel-clean, sintel-final, kitti-2012, kitti-2015, chairs, things-clean, "
        "things-final, things-subset, hd1k, middlebury, spring, autoflow, tartanair, "
        "or pairs (your own)",
    )
    parser.add_argument(
        "--data-dir",
        nargs="+",
        action="extend",
        required=True,
        help="the data set's folder or the one above it; or one folder for each data set",
    )
    parser.add_argument("--split", help="train, val, all or test (default: val, or else train)")
    add_estimator_arguments(parser, default_iterations="the benchmark's")
    parser.add_argument(
        "--padding", choices=["centred", "bottom"], help="(default: the benchmark's)"
    )
    parser.add_argument("--warm-start", action="store_true", help="start from the previous pair")
    parser.add_argument("--batch-size", type=int, default=1, help="pairs per device (default: 1)")
    parser.add_argument("--predictions", metavar="DIR", help="score these files instead of a model")
    parser.add_argument("--json", metavar="FILE", help="write the metrics and protocol")
    parser.add_argument("--csv", metavar="FILE", help="write each pair's metrics")
    parser.add_argument("--submission", metavar="DIR", help="write the test split's flow instead")
    add_host_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from .. import hosts
    from ..evaluation import evaluate, write_submission
    from ..io import write_whole

    check_outputs([arguments.json, arguments.csv], weights_files(arguments.weights))
    check_reports([arguments.json, arguments.csv], [*arguments.data_dir, arguments.predictions])
    if arguments.submission and (arguments.json or arguments.csv):
        raise FlowjaxError("A submission has no scores: leave out --json and --csv.")
    model_options = arguments.model, arguments.weights, arguments.dtype, arguments.option
    if arguments.predictions and any([*model_options, arguments.cascade, arguments.scale != 1]):
        raise FlowjaxError("Give either --predictions or a model, not both.")

    join_hosts(arguments)
    source = arguments.predictions or load_estimator(arguments)
    data = [name for names in arguments.dataset for name in names.split(",")], arguments.data_dir
    names = "split", "iterations", "padding", "warm_start", "batch_size"
    settings = {name: getattr(arguments, name) for name in names}
    if arguments.submission:
        print(write_submission(source, *data, arguments.submission, **settings))
        return
    report = evaluate(source, *data, **settings)
    if not hosts.is_first():
        return
    print(report)
    if arguments.json:
        write_whole(arguments.json, report.to_json().encode())
    if arguments.csv:
        write_whole(arguments.csv, report.to_csv().encode(errors="surrogateescape"))
