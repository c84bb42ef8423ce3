"""Options and checks that several commands share."""

import argparse
import datetime
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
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
    """Turns on JAX's disk cache, unless the user has chosen a place for it."""
    import jax

    from ..weights import cache_folder

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))


def check_outputs(
    outputs: Iterable[str | Path | None],
    inputs: Iterable[str | Path | None],
    *,
    folders: bool = False,
) -> None:
    """Refuses, before any work, an output that cannot be written or would replace an input."""
    taken = {_identity(Path(path).expanduser().resolve()) for path in inputs if path}
    for output in filter(None, outputs):
        if "://" in str(output):
            continue
        path = Path(output).expanduser().resolve()
        if _identity(path) in taken:
            raise FlowjaxError(f"{output} is also an input or another output. Choose another name.")
        taken.add(_identity(path))
        folder = next(place for place in [*[path] * folders, *path.parents] if place.exists())
        if (path.is_dir() and not folders) or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise FlowjaxError(f"Cannot write a {'folder' if folders else 'file'} at {output}.")


def _identity(path: Path) -> Path | tuple[int, int]:
    """The same for all names of one file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path
