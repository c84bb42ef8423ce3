"""Reasons to stop at the next step: a signal, or the end of the time allowed."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def stop_requests(max_minutes: float | None) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether to stop. A second Ctrl-C interrupts at once."""
    deadline = time.monotonic() + 60 * (math.inf if max_minutes is None else max_minutes)
    signalled = False

    def note(number: int, _: object) -> None:
        nonlocal signalled
        signalled = True
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    # Python delivers signals to the main thread only.
    caught = (signal.SIGINT, signal.SIGTERM) * (
        threading.current_thread() is threading.main_thread()
    )
    previous = {number: signal.signal(number, note) for number in caught}
    try:
        yield lambda: signalled or time.monotonic() > deadline
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
