"""Keeps a command from replacing its own input."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import FlowjaxError


def weights_files(weights: str | None) -> list[str | Path | None]:
    """What `--weights` may be read from."""
    from ..weights.loading import RUN_WEIGHTS

    return [weights, weights and Path(weights, RUN_WEIGHTS)]


def check_reports(reports: Iterable[str | None], folders: Iterable[str | None]) -> None:
    """Any file in a data set's folder may be an input, unless it is named like a report."""
    roots = [Path(folder).expanduser().resolve() for folder in folders if folder]
    for report in filter(None, reports):
        path = Path(report).expanduser().resolve()
        named_so = path.suffix.lower() in (".json", ".csv") and path.name != "metadata.json"
        if path.is_file() and not named_so and any(map(path.is_relative_to, roots)):
            raise FlowjaxError(f"{report} is among the inputs. Choose another name.")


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
