"""Mapping in background threads, in order and in bounded memory."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetch(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map`, with up to `ahead` results under way. `Executor.map` would start them all."""
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads or min(ahead, os.cpu_count() or 1))
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item], ahead: int) -> Iterator[Item]:
    """Draws up to `ahead` items in one background thread before they are needed."""
    boxes = prefetch(
        lambda _: list(itertools.islice(items, 1)), itertools.count(), ahead, threads=1
    )
    return (box[0] for box in itertools.takewhile(bool, boxes))
