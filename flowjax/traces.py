"""Keeps the results of tracing on disk. JAX's own cache spares the compiler, but not the tracer."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import flax
import jax

from . import __version__
from .io import write_whole
from .models import MODELS, FlowModel, name_of, options_of

_DIGEST_BYTES = 32
_folder: Path | None = None


def keep_in(folder: Path) -> None:
    """For a process that runs our code alone, and on JAX's default platform."""
    global _folder
    _folder = folder


def are_kept(model: FlowModel) -> bool:
    """Never for a user's own model, whose source may change unnoticed."""
    return _folder is not None and name_of(model) in MODELS


def recall(model: FlowModel, subject: object, trace: Callable[[], bytes]) -> bytes:
    """What `trace` returns, which only `model` and the `repr` of `subject` may decide."""
    if _folder is None or not are_kept(model):
        return trace()
    setting = _code_digest(), jax.default_backend(), sorted(jax.config.values.items())
    key = repr((setting, name_of(model), options_of(model), subject))
    path = _folder / hashlib.sha256(key.encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == hashlib.sha256(stored[_DIGEST_BYTES:]).digest():
            return stored[_DIGEST_BYTES:]
    content = trace()
    with contextlib.suppress(OSError):  # A full or read-only cache only costs time.
        write_whole(path, hashlib.sha256(content).digest() + content)
    return content


@functools.cache
def _code_digest() -> str:
    digest = hashlib.sha256(f"{__version__} {jax.__version__} {flax.__version__}".encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
