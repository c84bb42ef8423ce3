"""What the two sides of a benchmark share. It needs NumPy only, so both environments import it."""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """One contender on one job. `mode` is "flowjax", or the peer's "eager" or "compiled"."""

    mode: str
    model: str
    dtype: str
    height: int
    width: int
    batch: int
    iterations: int
    training: bool = False
    frames_file: str | None = None

    @property
    def peer(self) -> str:
        if self.model == "spynet":
            return "basicsr"
        return "ptlflow" if self.model.startswith(("dip", "sea-raft")) else "torchvision"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """Two uint8 batches of (batch, height, width, 3): the file's, or noise, twice."""
        shape = (self.batch, self.height, self.width, 3)
        if self.frames_file:
            return tuple(np.load(self.frames_file)[:, None].repeat(self.batch, axis=1))
        first = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        return first, np.roll(first, (3, 11), axis=(1, 2))


def reply(**fields: object) -> None:
    print(f"RESULT {json.dumps(fields)}", flush=True)


def serve(
    step: Callable[[], object], device_peak: Callable[[], int | None], **facts: object
) -> None:
    """Warms `step` up, then times it once for each line on stdin. `step` waits for its result."""

    def timed() -> float:
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    first = timed()
    if first < 10:  # Beyond that, what a second call still warms up is lost in the time.
        timed()
    reply(first_call=first, **facts)
    for _ in sys.stdin:
        times = [timed()]
        while sum(times) < 0.5:
            times.append(timed())
        host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        host_peak *= 1 if sys.platform == "darwin" else 1024
        reply(seconds=float(np.median(times)), peak_bytes=device_peak() or host_peak)
