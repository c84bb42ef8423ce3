"""Write a model with its weights as StableHLO, for CPUs, CUDA and TPUs and any batch size."""

import argparse

from .safety import check_outputs, weights_files
from .shared import add_estimator_arguments, load_estimator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, help="for jax.export.deserialize")
    parser.add_argument(
        "--size", type=int, nargs=2, required=True, metavar=("HEIGHT", "WIDTH"), help="the frames'"
    )
    parser.add_argument(
        "--frame-type",
        choices=["uint8", "uint16", "float32"],
        default="uint8",
        help="what the exported function takes; floats run from 0 to 1 (default: uint8)",
    )
    add_estimator_arguments(parser, default_iterations="the model's")


def run(arguments: argparse.Namespace) -> None:
    from ..inference import export
    from ..io import write_whole

    check_outputs([arguments.output], weights_files(arguments.weights))
    exported = export(load_estimator(arguments), *arguments.size, frame_type=arguments.frame_type)
    write_whole(arguments.output, bytes(exported.serialize()))
    print(arguments.output)
