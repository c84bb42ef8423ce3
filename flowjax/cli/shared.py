"""Options and checks that several commands share."""

import argparse
import datetime
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import FlowjaxError

if TYPE_CHECKING:
    from ..inference import Estimator


def parse_value(text: str) -> Any:
    """A TOML value (a number, true, a list, a table), or else the text itself."""
    try:
        value = tomllib.loads(f"v = {text.lower() if text in ('True', 'False') else text}")["v"]
    except ValueError:
        return text
    return text if isinstance(value, datetime.date | datetime.time) else value


def parse_setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, but got {text!r}")
    return name.replace("-", "_"), parse_value(value)


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts")
    group.add_argument("--distributed", action="store_true", help="find them: TPU pod or Slurm")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address,")
    group.add_argument("--processes", type=int, help="their number,")
    group.add_argument("--process-id", type=int, help="and this one's, from 0")


def join_hosts(arguments: argparse.Namespace) -> None:
    from .. import hosts

    given = arguments.coordinator, arguments.processes, arguments.process_id
    if arguments.distributed or any(value is not None for value in given):
        hosts.join(*given)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="see `flowjax models` (default: the weights' own, or raft)")
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        type=parse_setting,
        metavar="NAME=VALUE",
        help="a field of the model, such as strips=4 or fine_flow=false; repeatable",
    )


def add_estimator_arguments(parser: argparse.ArgumentParser, default_iterations: str) -> None:
    add_model_arguments(parser)
    parser.add_argument("--weights", help="a file, a run folder or a published checkpoint's name")
    parser.add_argument(
        "--iterations", type=int, help=f"refinement steps (default: {default_iterations})"
    )
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="(default: float32)")


def load_estimator(arguments: argparse.Namespace) -> "Estimator":
    from ..inference import load

    keep_compiled_programs()
    options = {"iterations": arguments.iterations, "dtype": arguments.dtype} | dict(
        arguments.option
    )
    return load(arguments.model, arguments.weights, **options)


def keep_compiled_programs() -> None:
    """Turns on JAX's disk cache, unless the user has chosen a place for it."""
    import jax

    from ..weights import cache_folder

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))


def check_outputs(
    outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]
) -> None:
    """Refuses, before any work, an output that cannot be written or would replace an input."""
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for output in filter(None, outputs):
        if "://" in str(output):
            continue
        path = Path(output).expanduser().resolve()
        if path in taken or (path.exists() and any(p.exists() and path.samefile(p) for p in taken)):
            raise FlowjaxError(f"{output} is also an input or another output. Choose another name.")
        taken.add(path)
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise FlowjaxError(f"Cannot write a file at {output}.")
