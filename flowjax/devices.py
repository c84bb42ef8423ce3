"""The device mesh: one axis, over which batches are split and weights are repeated."""

from collections.abc import Sequence

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

BATCH_AXIS = "batch"


def data_parallel(devices: Sequence[jax.Device]) -> tuple[NamedSharding, NamedSharding]:
    """The shardings of a batch and of a replicated array over `devices`."""
    mesh = jax.sharding.Mesh(list(devices), (BATCH_AXIS,), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec(BATCH_AXIS)), NamedSharding(mesh, PartitionSpec())
