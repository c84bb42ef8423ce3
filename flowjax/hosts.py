"""Several hosts as one job. With a single process, every function here does the obvious thing."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from .errors import FlowjaxError

Result = TypeVar("Result")


def join(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other hosts. Without arguments, JAX finds them on a TPU pod, Slurm or Open MPI."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    if any(given) and not all(given):
        raise FlowjaxError(
            "Give the coordinator, the number of processes and this one's id together."
        )
    # JAX would otherwise listen on every interface, and probe for a cluster that it does not need.
    explicit: dict[str, Any] = {
        "coordinator_bind_address": coordinator,
        "cluster_detection_method": "deactivate",
    }
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, **(explicit if all(given) else {})
        )
    except ValueError as error:
        raise FlowjaxError(f"Cannot join the other hosts: {error}") from None


def leave() -> tuple[int, int]:
    """Parts from the others, so that no host waits. Returns this one's id, and their number."""
    place = jax.process_index(), jax.process_count()
    jax.distributed.shutdown()
    return place


def is_first() -> bool:
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Every host's `value`, which travels as JSON."""
    if jax.process_count() == 1:
        return [value]
    content = json.dumps(value).encode()
    longest = multihost_utils.process_allgather(np.int32(len(content))).max()
    rows = multihost_utils.process_allgather(np.frombuffer(content.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


def on_each(work: Callable[[], Result]) -> Result:
    """This host's result of `work`. If it fails on any host, all raise, and none waits."""
    try:
        result = work()
    except (FlowjaxError, OSError) as error:
        gather(str(error))
        raise
    for host, failure in enumerate(gather(None)):
        if failure is not None:
            raise FlowjaxError(f"Process {host}: {failure}")
    return result


def on_first(work: Callable[[], Result]) -> Result | None:
    """`on_each`, for work that only process 0 does. The others get None."""
    return on_each(lambda: work() if is_first() else None)


def from_first(arrays: Result) -> Result:
    """Process 0's values of a pytree of NumPy arrays."""
    return arrays if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(arrays)
