"""Copy data sets into TFDS's format, for training and evaluation from a bucket."""

import argparse
import contextlib
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="+", help="names as for `flowjax eval`")
    parser.add_argument(
        "--data-dir", required=True, help="the data set's folder or the one above it"
    )
    parser.add_argument("-o", "--output", required=True, help="TFDS's folder, local or gs://")


def run(arguments: argparse.Namespace) -> None:
    from ..data import get_dataset
    from ..data.builder import prepare

    for dataset in [get_dataset(name) for name in arguments.dataset]:
        with contextlib.redirect_stdout(sys.stderr):  # TFDS prints its progress.
            folder = prepare(dataset.name, arguments.data_dir, arguments.output)
        print(folder)
