"""Train a model from a recipe, or resume the run in the folder."""

import argparse
import re
from typing import Any

from ..errors import FlowjaxError
from .shared import add_host_arguments, join_hosts, keep_compiled_programs, parse_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.usage = "%(prog)s RECIPE --workdir DIR [--FIELD VALUE ...]"
    parser.epilog = (
        "Any field of the recipe can be set: --steps 500 --crop 256 320 --data-dir ~/data "
        "--init-weights runs/chairs --model-options.strips 4. docs/training.md lists them."
    )
    parser.add_argument("recipe", help="a built-in recipe, such as quickstart, or a TOML file")
    parser.add_argument("--workdir", required=True, help="the run's folder, local or gs://")
    parser.add_argument("--max-minutes", type=float, help="then stop at a saved step")
    add_host_arguments(parser)
    parser.set_defaults(fields=[])


def parse_fields(words: list[str]) -> dict[str, Any]:
    """From --name value, --name=value, --name first second, or --name alone for true."""
    values: dict[str, list[Any]] = {}
    name = None
    for word in words:
        if option := re.fullmatch(r"--([^=]+)(?:=(.*))?", word):
            name = option[1].replace("-", "_")
            values[name] = [] if option[2] is None else [parse_value(option[2])]
        elif name is None:
            raise FlowjaxError(f"Expected a field like --steps 500, but got {word!r}.")
        else:
            values[name].append(parse_value(word))
    return {name: given[0] if len(given) == 1 else given or True for name, given in values.items()}


def run(arguments: argparse.Namespace) -> None:
    from .. import hosts
    from ..training import load_recipe, train

    recipe = load_recipe(arguments.recipe, parse_fields(arguments.fields))
    join_hosts(arguments)
    keep_compiled_programs()
    result = train(recipe, arguments.workdir, max_minutes=arguments.max_minutes)
    if hosts.is_first():
        hint = "" if result.finished else " Run the same command again to resume."
        print(f"Step {result.step} of {recipe.steps} is saved in {arguments.workdir}.{hint}")
