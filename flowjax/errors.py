"""The error that flowjax raises for anything its caller can put right."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FlowjaxError(ValueError):
    """Bad input: a file, an array, a name or an option. The message names the cause."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> FlowjaxError:
    """An error for a misspelt `name` that suggests the nearest known one and lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FlowjaxError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def describe(error: FlowjaxError | OSError) -> str:
    """One line for a user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts the file or pair being worked on in front of any `FlowjaxError` raised inside."""
    try:
        yield
    except FlowjaxError as error:
        raise FlowjaxError(f"{subject}: {error}") from error.__cause__
