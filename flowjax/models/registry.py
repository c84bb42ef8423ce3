"""Models by name."""

import dataclasses
from typing import Any

from ..errors import FlowjaxError, unknown_name
from .base import FlowModel
from .dip import DIP
from .raft import RAFT
from .region_raft import RegionRAFT
from .s2f import S2F
from .sea_raft import SEARAFT, SEARAFTLong
from .spynet import SPyNet

# A name is a class and the fields that the name fixes.
MODELS: dict[str, tuple[type[FlowModel], dict[str, Any]]] = {
    "region-raft": (RegionRAFT, {"small": False}),
    "region-raft-small": (RegionRAFT, {"small": True}),
    "raft": (RAFT, {"small": False}),
    "raft-small": (RAFT, {"small": True}),
    "sea-raft-s": (SEARAFT, {"small": True}),
    "sea-raft-m": (SEARAFT, {"small": False}),
    "sea-raft-l": (SEARAFTLong, {"small": False}),
    "dip": (DIP, {}),
    "spynet": (SPyNet, {}),
    "s2f": (S2F, {}),
}


def create(name: str, /, **options: Any) -> FlowModel:
    """The module that `name` stands for, with some of its fields set."""
    if name not in MODELS:
        raise unknown_name("model", name, MODELS)
    model_class, fixed = MODELS[name]
    return with_options(model_class(**fixed), **options)


def with_options(model: FlowModel, /, **options: Any) -> FlowModel:
    """A copy with some fields replaced. Lists, as JSON and TOML give them, become tuples."""
    known = options_of(model)
    for option in options.keys() - known:
        raise unknown_name(f"option of {name_of(model)}", option, known)
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    for option, value in options.items():
        try:
            hash(value)  # A module is a key of compiled programs.
        except TypeError:
            raise FlowjaxError(f"{option} cannot be {value!r}.") from None
    return model.clone(**options)


def name_of(model: FlowModel) -> str:
    """The registered name or, for a user's own model, its class's."""
    for name, (model_class, fixed) in MODELS.items():
        if type(model) is model_class and all(getattr(model, k) == v for k, v in fixed.items()):
            return name
    return type(model).__name__


def options_of(model: FlowModel) -> dict[str, Any]:
    """The fields that `create` takes, with their values."""
    fixed = MODELS.get(name_of(model), (None, {}))[1]
    names = (field.name for field in dataclasses.fields(model))
    return {name: getattr(model, name) for name in names if name not in {"name", "parent", *fixed}}
