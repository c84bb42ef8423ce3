"""Augmented FlyingChairs pairs per second on one core and on two, beside a torchvision loader.

Usage: input_pipeline.py DATA_DIR [PREPARED_DIR]. It needs Linux, to pin processes to cores.
"""

import functools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

CROP, BATCH = (368, 496), 8


def flowjax_batches(data_dir: str, colours: bool) -> Iterator[object]:
    """With `colours`, the device's part is counted too, and takes its time from the same cores."""
    import jax

    from flowjax.data.pipeline import SampleStream, host_batches
    from flowjax.devices import data_parallel
    from flowjax.training import load_recipe
    from flowjax.training.batches import file_batches

    recipe = load_recipe("raft-chairs", {"batch_size": BATCH})
    stream = SampleStream(recipe.data, data_dir, CROP, seed=0)
    if not colours:
        return host_batches(stream, BATCH, range(BATCH), 0)
    return map(
        jax.block_until_ready, file_batches(stream, recipe, data_parallel(jax.devices())[0], 0)
    )


def torchvision_batches(data_dir: str, colours: bool) -> Iterator[object]:
    """The same steps from torchvision's transforms, with a worker process per core."""
    import torch
    from torchvision.datasets import FlyingChairs
    from torchvision.transforms import v2
    from torchvision.tv_tensors import Image

    jitter = v2.ColorJitter(0.4, 0.4, 0.4, 0.5 / 3.14) if colours else v2.Identity()
    erase = v2.RandomErasing(0.5, scale=(0.01, 0.05))
    geometry = v2.Compose(
        [
            v2.RandomApply([v2.RandomResize(384, 768, antialias=False)], 0.8),
            v2.RandomHorizontalFlip(0.5),
            v2.RandomVerticalFlip(0.1),
            v2.RandomCrop(CROP),
        ]
    )

    def augment(frame1, frame2, flow, valid):
        frame1, frame2 = jitter(*v2.ToImage()(frame1, frame2))
        return *geometry(frame1, erase(frame2), Image(flow)), None

    # Its reader expects a whole download under another name, so it gets its lists from here.
    chairs = FlyingChairs.__new__(FlyingChairs)
    super(FlyingChairs, chairs).__init__(data_dir, augment)
    for flow in sorted(Path(data_dir).glob("**/*_flow.flo"))[:1000] * 1000:
        chairs._flow_list.append(str(flow))
        chairs._image_list.append([str(flow).replace("flow.flo", f"img{n}.ppm") for n in (1, 2)])
    return iter(
        torch.utils.data.DataLoader(chairs, BATCH, num_workers=len(os.sched_getaffinity(0)))
    )


def measure(batches: Iterator[object], seconds: float = 4) -> float:
    for _ in range(6):  # Past compiling, and past what was prefetched meanwhile.
        next(batches)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        next(batches)
        count += BATCH
    return count / elapsed


def main(data_dir: str, *prepared: str) -> None:
    from tabulate import tabulate

    pythons = {
        "flowjax": sys.executable,
        "torchvision": os.environ.get("FLOWJAX_PEER_PYTHON", sys.executable),
    }
    cases = [(name, data_dir, colours) for colours in ("", "colours") for name in pythons]
    cases += [("flowjax", folder, "") for folder in prepared]
    rows = []
    for name, folder, colours in cases:
        command = [pythons[name], __file__, "--measure", name, folder, colours]
        pins = (
            functools.partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:n])
            for n in (1, 2)
        )
        rates = [float(subprocess.check_output(command, preexec_fn=pin)) for pin in pins]
        rows.append(
            [name, "raw" if folder == data_dir else "TFDS", "yes" if colours else "no", *rates]
        )
    print(tabulate(rows, ["loader", "files", "colours", "1 core", "2 cores"], "github", ".0f"))


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        loader = {"flowjax": flowjax_batches, "torchvision": torchvision_batches}[sys.argv[2]]
        print(measure(loader(sys.argv[3], bool(sys.argv[4]))))
    else:
        main(*sys.argv[1:])
