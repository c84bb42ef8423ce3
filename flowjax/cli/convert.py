"""Write a checkpoint in flowjax's own format."""

import argparse
from pathlib import Path

from ..errors import FlowjaxError
from .safety import check_outputs, weights_files
from .shared import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", help="a file, or a published checkpoint's name")
    parser.add_argument("-o", "--output", required=True, help="a .safetensors file")
    parser.add_argument("--half", action="store_true", help="round to float16: half the size")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..inference import load
    from ..weights import save_weights

    check_outputs([arguments.output], weights_files(arguments.weights))
    if Path(arguments.output).suffix.lower() != ".safetensors":
        raise FlowjaxError(f"The output must end in .safetensors, but is {arguments.output}.")
    estimator = load(arguments.model, arguments.weights, **dict(arguments.option))
    save_weights(arguments.output, estimator.model, estimator.variables, half=arguments.half)
    print(arguments.output)
