"""flowjax's side of a benchmark, through the public estimator."""

import json
import sys

import jax
from floor import count_operations
from worker import Case, serve

import flowjax


def main(case: Case) -> None:
    # Untrained region-weighted models have strip factors of 0.88, so the weighting is really run.
    estimate = flowjax.load(case.model, "random", iterations=case.iterations, dtype=case.dtype)
    frames = jax.block_until_ready(jax.device_put(case.frames()))
    device = jax.local_devices()[0]

    def operations(dtype: str) -> int:
        model = estimate.model.clone(dtype=dtype)
        return count_operations(model.apply, estimate.variables, *frames)

    direct = operations("bfloat16")  # Winograd's form is for float32 on the CPU only.
    as_run = operations(case.dtype) if device.platform == "cpu" else direct
    jax.clear_caches()  # The first call has to trace for itself.
    serve(
        lambda: estimate(*frames).block_until_ready(),
        lambda: (device.memory_stats() or {}).get("peak_bytes_in_use"),
        device=device.device_kind,
        versions=f"jax {jax.__version__}",
        direct_operations=direct,
        operations=as_run,
    )


if __name__ == "__main__":
    main(Case(**json.loads(sys.argv[1])))
