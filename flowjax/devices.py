"""The device mesh, and how to compile for it."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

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
