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


def is_first() -> bool:
    return jax.process_index() == 0


def gather(work: Callable[[], Any]) -> list[Any]:
    """Each host's result of `work`, through JSON. If it fails on one, all raise, and none hangs."""
    if jax.process_count() == 1:
        return [work()]
    try:
        outcome = {"result": work()}
    except (FlowjaxError, OSError) as error:
        outcome = {"error": str(error)}
    content = json.dumps(outcome).encode()
    longest = multihost_utils.process_allgather(np.int32(len(content))).max()
    rows = multihost_utils.process_allgather(np.frombuffer(content.ljust(longest), np.uint8))
    outcomes = [json.loads(row.tobytes()) for row in rows]
    for host, outcome in enumerate(outcomes):
        if "error" in outcome:
            raise FlowjaxError(f"Process {host}: {outcome['error']}")
    return [outcome["result"] for outcome in outcomes]


def on_first(work: Callable[[], Result]) -> Result:
    """Runs `work` on process 0 alone. All get its result, through JSON, or its failure."""
    return gather(work if is_first() else lambda: None)[0]


def from_first(arrays: Result) -> Result:
    """Process 0's values of a pytree of NumPy arrays."""
    return arrays if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(arrays)
