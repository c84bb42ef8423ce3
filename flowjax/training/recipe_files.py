"""Recipes from TOML files, which may extend each other, and overrides of single fields."""

import dataclasses
import tomllib
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ..errors import FlowjaxError, about, unknown_name
from ..io import PathLike
from .recipe import Recipe

_PACKAGE = Path(__file__).parents[1]
# Inside the package once it is installed, and beside it in a checkout.
CONFIGS = next(filter(Path.is_dir, [_PACKAGE / "configs", _PACKAGE.parent / "configs"]), _PACKAGE)
_MAX_BYTES = 2**20


def load_recipe(recipe: Recipe | PathLike, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe by name, or a file. Overrides have keys like "steps" or "data.0.weight"."""
    fields = dataclasses.asdict(recipe) if isinstance(recipe, Recipe) else _read(recipe, Path(), ())
    for key, value in (overrides or {}).items():
        fields = _override(fields, key.split("."), value)
    return _convert(fields, Recipe, "")


def _read(name: PathLike, beside: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}
    path = built_in.get(str(name)) or beside / Path(name).expanduser()
    if not path.suffix and not path.is_file():
        raise unknown_name("recipe", str(name), built_in)
    with about(path):
        if path.resolve() in extended_by:
            raise FlowjaxError("The recipe extends itself.")
        if path.stat().st_size > _MAX_BYTES:
            raise FlowjaxError("A recipe is at most 1 MiB.")
        try:
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise FlowjaxError(f"Not TOML in UTF-8: {error}.") from None
        if not fields:
            raise FlowjaxError("The recipe is empty.")
        if "extends" not in fields:
            return fields
        base = _read(str(fields.pop("extends")), path.parent, (*extended_by, path.resolve()))
    # Tables merge, and everything else, lists included, replaces.
    tables = (k for k in base.keys() & fields if type(base[k]) is type(fields[k]) is dict)
    return base | fields | {key: base[key] | fields[key] for key in tables}


def _override(fields: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    key, *rest = path
    if isinstance(fields, list | tuple):
        if not key.isdigit() or int(key) >= len(fields):
            raise FlowjaxError(f"Expected a position below {len(fields)}, but got {key!r}.")
        return [_override(v, rest, value) if i == int(key) else v for i, v in enumerate(fields)]
    fields = fields if isinstance(fields, dict) else {}
    return fields | {key: _override(fields.get(key), rest, value)}


def _convert(value: Any, kind: Any, name: str) -> Any:
    """`value` as the annotation `kind`, or an error that names the field."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints, prefix = typing.get_type_hints(kind), f"{name}." * bool(name)
        for key in value.keys() - hints:
            raise unknown_name("field", prefix + key, (prefix + known for known in hints))
        try:
            return kind(**{k: _convert(v, hints[k], prefix + k) for k, v in value.items()})
        except TypeError as error:
            raise FlowjaxError(f"{name}: {error}.") from None
    if origin is types.UnionType:  # Only "X | None" occurs.
        return None if value in (None, "") else _convert(value, arguments[0], name)
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
        if len(items) != len(kinds):
            raise FlowjaxError(f"{name} takes {len(kinds)} values, but got {value!r}.")
        return tuple(_convert(item, kinds[i], f"{name}.{i}") for i, item in enumerate(items))
    if origin is Literal:
        if value not in arguments:
            raise unknown_name(name, str(value), arguments)
        return value
    if kind is str and (type(value) is int or hasattr(value, "__fspath__")):
        return str(value)
    if type(value) in (int, float) and (kind is float or (kind is int and value % 1 == 0)):
        return kind(value)
    if type(value) is (origin or kind):
        return value
    raise FlowjaxError(f"{name} must be {(origin or kind).__name__}, but is {value!r}.")
