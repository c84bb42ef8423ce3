"""Local and remote paths, and reading and writing a file whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import FlowjaxError
from .limits import MAX_FILE_BYTES

if TYPE_CHECKING:
    from etils import epath

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> "Path | epath.Path":
    """A `pathlib.Path` for a local path, and an `epath.Path` for one like gs://bucket/name."""
    if "://" not in os.fspath(path):
        return Path(path).expanduser()
    from etils import epath

    return epath.Path(path)


def read_whole(path: PathLike) -> bytes:
    source = as_path(path)
    size = source.stat().st_size if isinstance(source, Path) else source.stat().length
    if size > MAX_FILE_BYTES:
        raise FlowjaxError(f"The file has {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}.")
    return source.read_bytes()


def write_whole(path: PathLike, content: bytes) -> None:
    """Writes beside `path` and renames, so that a failure leaves the old file, or none."""
    target = as_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(target, Path):
        target.write_bytes(content)  # An object store shows an object only once it is complete.
        return
    with replacing(target) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A name to write to, which becomes `target` if all goes well."""
    partial = target.resolve().with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        partial.unlink(missing_ok=True)


def append(path: PathLike, content: bytes) -> None:
    target = as_path(path)
    if isinstance(target, Path):
        with target.open("ab") as file:
            file.write(content)
    else:  # Objects cannot grow.
        target.write_bytes((target.read_bytes() if target.exists() else b"") + content)
