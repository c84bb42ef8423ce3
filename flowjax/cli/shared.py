"""Options that several commands share."""

import argparse
import datetime
import tomllib
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import FlowjaxError

if TYPE_CHECKING:
    from ..inference import Estimator

Item = TypeVar("Item")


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


def own_share(arguments: argparse.Namespace, items: list[Item]) -> list[Item]:
    """This host's part of some independent work. The hosts never wait for each other."""
    from .. import hosts

    index, count = arguments.process_id, arguments.processes
    if arguments.distributed or arguments.coordinator:
        join_hosts(arguments)
        index, count = hosts.leave()
    elif index is None and count is None:
        return items
    if index is None or count is None or not 0 <= index < count:
        raise FlowjaxError("Give --processes N together with a --process-id from 0 to N - 1.")
    return items[index::count]


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="see `flowjax models` (default: the weights' own, or s2f)")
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
    parser.add_argument(
        "--correlation",
        choices=["auto", "dense", "tiled"],
        default="auto",
        help="tiled gives the same flow in linear memory (default: auto, by size)",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="resize frames for the model")
    parser.add_argument(
        "--cascade",
        action=argparse.BooleanOptionalAction,
        help="start from an estimate on smaller frames (default: in predict, on large frames)",
    )


def load_estimator(arguments: argparse.Namespace) -> "Estimator":
    from ..inference import load

    keep_compiled_programs()
    names = "iterations", "dtype", "correlation", "scale", "cascade"
    options = {name: getattr(arguments, name) for name in names} | dict(arguments.option)
    return load(arguments.model, arguments.weights, **options)


def keep_compiled_programs() -> None:
    """Turns on our disk cache and JAX's, unless the user has placed that or switched it off."""
    import jax

    from .. import traces
    from ..weights import cache_folder

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_enable_compilation_cache"]:
        traces.keep_in(cache_folder() / "traced")
