"""The `flowjax` command. JAX is imported only once a command runs, so that --help is instant."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import FlowjaxError, describe, is_out_of_memory
from . import convert, evaluate, export, models, predict, prepare, show, train

_COMMANDS = {
    "predict": predict,
    "show": show,
    "eval": evaluate,
    "train": train,
    "prepare": prepare,
    "convert": convert,
    "export": export,
    "models": models,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="flowjax", description="Optical flow in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    arguments, others = parser.parse_known_args(argv)
    while "inputs" in arguments and others and not others[0].startswith("-"):
        arguments.inputs.append(others.pop(0))  # argparse stops a list at the first option.
    if others and "fields" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.fields = others  # A recipe's fields are checked against its schema instead.
    # A damaged image gets our one message.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    warnings.filterwarnings("ignore", module="PIL")
    # As after Ctrl-C, unfinished files are then removed, and a clip's progress is saved.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _COMMANDS[arguments.command].run(arguments)
    except (FlowjaxError, OSError) as error:
        return _fail(describe(error))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return _fail(
            "The device is out of memory. Use --scale, smaller batches, or bfloat16; "
            "in training, --accumulate or --rematerialise."
        )
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
    return 0


def _fail(message: str) -> int:
    print(f"flowjax: error: {message}", file=sys.stderr)
    return 1
