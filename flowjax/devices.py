"""The device mesh, how to compile for it, and what fits its memory."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from .errors import FlowjaxError, is_out_of_memory

BATCH_AXIS = "batch"


def all_devices() -> list[jax.Device]:
    """Every host's devices, host by host, so that a host's rows of a batch are consecutive."""
    return sorted(jax.devices(), key=lambda device: (device.process_index, device.id))


def data_parallel(devices: Sequence[jax.Device]) -> tuple[NamedSharding, NamedSharding]:
    """The shardings of a batch and of a replicated array, on a one-axis mesh of `devices`."""
    mesh = jax.sharding.Mesh(list(devices), (BATCH_AXIS,), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec(BATCH_AXIS)), NamedSharding(mesh, PartitionSpec())


def compiler_options() -> dict[str, Any]:
    """XLA options for our own programs, tied to a version since XLA renames them freely."""
    if jax.default_backend() == "cpu" and jax.__version_info__[:2] == (0, 10):
        # This version hands batched products to a library that runs small ones on one thread.
        kept = "LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION,LIBRARY_FUSION_TYPE_REDUCE"
        # Its default schedule also takes 60% more memory in a training step.
        scheduler = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
        return {"xla_cpu_experimental_ynn_fusion_type": kept, "xla_cpu_scheduler_type": scheduler}
    return {}


def check_memory(compiled: jax.stages.Compiled, subject: str, advice: str) -> None:
    """An accelerator refuses a job that is too large. A host may start it, and be killed."""
    if jax.default_backend() != "cpu" or not hasattr(os, "sysconf"):
        return
    needed = getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)
    present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise FlowjaxError(
            f"{subject} need {needed / 1e9:.0f} GB, and this machine has {present / 1e9:.0f} GB. "
            f"{advice}"
        )


@contextlib.contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """Adds `advice` to the error of a device that runs out of memory."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            error.add_note(f"The job is too large for the device's memory. {advice}")
        raise
