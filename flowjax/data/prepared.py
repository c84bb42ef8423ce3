"""Reads data sets that `flowjax prepare` wrote: TFDS folders of ArrayRecord files.

A record holds one pair's original files, so the same decoders read them, to the same result.
"""

import functools
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from ..errors import FlowjaxError
from ..io import PathLike, as_path
from .pairs import Pair
from .tensorflow import import_from_extra

BUILDER_NAME = "optical_flow_pairs"
FORMAT_VERSION = "1.0.0"
MASK_KINDS = ("occluded", "visible", "foreground", "unusable")


def prepared_folder(data_dir: PathLike, dataset: str) -> PathLike:
    return as_path(data_dir) / BUILDER_NAME / dataset / FORMAT_VERSION


@dataclass(frozen=True)
class _StoredFile:
    """One field of a record. Like paths, two are equal if they came from the same file."""

    origin: str
    role: str = field(compare=False)
    read_record: Callable[[], Mapping[str, Any]] = field(compare=False)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.origin).suffix

    def is_file(self) -> bool:
        return True

    def read_bytes(self) -> bytes:
        return self.read_record()[self.role].tobytes()

    def __str__(self) -> str:
        return f"{self.origin} (prepared)"


def read_prepared_pairs(folder: PathLike, split: str) -> list[Pair]:
    """The pairs of a split; "all" is every split. Records are read only when a file is."""
    index = json.loads((as_path(folder) / "metadata.json").read_text())
    if split != "all" and split not in index:
        raise FlowjaxError(f"{folder} has no split {split!r}, only {', '.join(index)}.")
    builder = import_from_extra("tensorflow_datasets").builder_from_directory(folder)
    local = threading.local()  # A reader serves one thread at a time.

    @functools.lru_cache(maxsize=64)  # A pair's files are asked for one after another.
    def read_record(part: str, number: int) -> Mapping[str, Any]:
        try:
            if part not in vars(local):
                setattr(local, part, builder.as_data_source(part))
            return getattr(local, part)[number]
        except (RuntimeError, IndexError) as error:
            raise FlowjaxError(
                f"Record {number} of {part} in {folder} is damaged: {error}"
            ) from None

    pairs = []
    for part in index if split == "all" else [split]:
        for number, entry in enumerate(index[part]):
            read = functools.partial(read_record, part, number)
            files = {role: _StoredFile(path, role, read) for role, path in entry["files"].items()}
            frames_and_flow = files.pop("frame1"), files.pop("frame2"), files.pop("flow")
            pairs.append(Pair(entry["name"], *frames_and_flow, entry["sequence"], files))
    return sorted(pairs, key=lambda pair: pair.name) if len(index) > 1 and split == "all" else pairs
