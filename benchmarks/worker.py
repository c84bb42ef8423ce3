"""What the two sides of a benchmark share. It needs NumPy only, so both environments import it."""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

PEER_MODES = ("eager", "tuned", "compiled")
PROCESS_JOBS = ("command", "video", "eval")  # These run the command line.
JOBS = ("inference", "training", *PROCESS_JOBS)


@dataclass(frozen=True)
class Case:
    """One contender on one job. `mode` is "flowjax", or one of `PEER_MODES`."""

    mode: str
    job: str
    model: str
    dtype: str
    height: int
    width: int
    batch: int
    iterations: int
    correlation: str = "auto"
    frames_file: str | None = None

    @property
    def training(self) -> bool:
        return self.job == "training"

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


def host_peak(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def serve(
    step: Callable[[], float | None], other_peak: Callable[[], int | None], **facts: object
) -> None:
    """Warms `step` up, then times it once for each line on stdin.

    `step` waits for its result, and may return its own time. `other_peak` is the memory of a device
    or a child, if that is what counts.
    """

    def timed() -> float:
        start = time.perf_counter()
        return step() or time.perf_counter() - start

    first = timed()
    if first < 2:  # Beyond that, the best of several rounds leaves the warming up out.
        timed()
    reply(first_call=first, **facts)
    for _ in sys.stdin:
        times = [timed()]
        while sum(times) < 0.5:
            times.append(timed())
        reply(seconds=float(np.median(times)), peak_bytes=other_peak() or host_peak())
