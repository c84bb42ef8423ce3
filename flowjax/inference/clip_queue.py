"""Many clips, each taken by whichever of this host's devices is free."""

import dataclasses
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
from tqdm import tqdm

from ..errors import FlowjaxError, describe
from ..io.clips import Clip
from .clip_job import ClipJob
from .estimator import Estimator
from .outputs import Output


def run_clips(
    estimator: Estimator,
    clips: Sequence[tuple[Clip, list[Output]]],
    *,
    warm_start: bool = False,
    overwrite: bool = False,
    keep_records: bool = True,
) -> list[str | None]:
    """Each clip's failure, or None. One that fails does not hold the others up.

    Without `keep_records`, a finished clip that has only video outputs leaves nothing else behind.
    """
    free, stop = queue.SimpleQueue[jax.Device](), threading.Event()
    for device in jax.local_devices():
        free.put(device)

    def run(clip: Clip, outputs: list[Output]) -> str | None:
        device = free.get()
        try:
            placed = jax.device_put(estimator.variables, device)
            own = dataclasses.replace(estimator, variables=placed)
            job = ClipJob(own, clip, outputs, warm_start=warm_start)
            with jax.default_device(device):
                job.run(bar.update, stop, overwrite=overwrite)
            if not (keep_records or stop.is_set()) and all(o.is_video for o in outputs):
                job.record.unlink()
        except (FlowjaxError, OSError) as error:
            return describe(error)
        finally:
            free.put(device)
        return None

    lengths = [clip.length or 0 for clip, _ in clips]
    total = sum(lengths) - len(lengths) if all(lengths) else None
    pool = ThreadPoolExecutor(max(1, min(len(clips), jax.local_device_count())))
    with tqdm(total=total, unit="pair", disable=None) as bar:
        try:
            return list(pool.map(lambda entry: run(*entry), clips))
        finally:  # After Ctrl-C, running clips save what they have.
            stop.set()
            pool.shutdown(cancel_futures=True)
