"""Times flowjax and the PyTorch versions in turns, on whatever device is present.

By default it runs every combination of the lists below, which takes days on a small CPU.
docs/performance.md has the method and the figures.
"""

import argparse
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from contenders import HERE, race
from frames import enlarged
from table import table
from worker import JOBS, PEER_MODES, Case

from flowjax import read_image
from flowjax.io import write_whole
from flowjax.models import MODELS, create


def parse_size(text: str) -> tuple[int, int]:
    height, width = text.split("x")
    return int(height), int(width)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", default=JOBS, choices=JOBS)
    add("--models", nargs="+", default=list(MODELS), help="each as NAME or NAME:ITERATIONS")
    sizes = [(128, 128), (375, 1242), (436, 1024), (1080, 1920)]
    add("--sizes", nargs="+", type=parse_size, default=sizes, metavar="HEIGHTxWIDTH")
    add("--batches", nargs="+", type=int, default=[1, 8])
    add("--peers", nargs="*", default=PEER_MODES, choices=PEER_MODES)
    add("--dtype", default="float32", choices=["float32", "bfloat16"])
    add("--correlation", default="auto", choices=["auto", "dense", "tiled"])
    add("--frames", nargs=2, help="two images, resized (default: noise)")
    add("--rounds", type=int, default=3)
    add("--results", type=Path, help="keeps each race; those that it holds are not run again")
    add(
        "--peer-python",
        default=os.environ.get("FLOWJAX_PEER_PYTHON", sys.executable),
        help="a Python that has the peers (default: $FLOWJAX_PEER_PYTHON, or this one)",
    )
    add("--compile-together", action="store_true", help="saves time where there are cores to spare")
    return parser.parse_args()


def peers_of(case: Case, modes: list[str]) -> list[Case]:
    if case.model == "s2f" or case.job in ("video", "eval"):
        return []
    if case.job == "command":  # A script that compiles would start far later.
        modes = ["eager"] * (case.peer == "torchvision" and "eager" in modes)
    return [dataclasses.replace(case, mode=mode) for mode in modes]


def lineups(arguments: argparse.Namespace) -> Iterator[list[Case]]:
    """The contenders of each race. A region-weighted RAFT runs in the same one as its RAFT."""
    families: dict[tuple[str, int], list[str]] = {}
    for name, _, count in (text.partition(":") for text in arguments.models):
        iterations = int(count or create(name).iterations)
        families.setdefault((name.removeprefix("region-"), iterations), []).append(name)
    choices = arguments.jobs, arguments.sizes, arguments.batches, families.items()
    for job, size, batch, ((family, iterations), names) in itertools.product(*choices):
        if (job, family) == ("training", "s2f") or (job in ("command", "video") and batch > 1):
            continue
        settings = arguments.dtype, *size, batch, iterations, arguments.correlation
        case = Case("flowjax", job, family, *settings)
        ours = [dataclasses.replace(case, model=name) for name in names]
        if job in ("video", "eval"):  # These race against the model alone.
            ours += [dataclasses.replace(own, job="inference") for own in ours]
        yield [*ours, *peers_of(case, arguments.peers)]


def main(arguments: argparse.Namespace, scratch: Path) -> None:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")]),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "TORCHINDUCTOR_CACHE_DIR": str(scratch),
    }
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    floor = [sys.executable, HERE / "floor.py", arguments.dtype]
    rate = float(subprocess.check_output(floor, env=environment))

    file = arguments.results or scratch / "results.json"
    races = json.loads(file.read_text()) if file.exists() else {}
    for cases in lineups(arguments):
        if (key := repr(cases)) in races:
            continue
        if arguments.frames:
            size, frames_file = (cases[0].height, cases[0].width), str(scratch / "frames.npy")
            np.save(frames_file, [enlarged(read_image(f), size) for f in arguments.frames])
            cases = [dataclasses.replace(case, frames_file=frames_file) for case in cases]
        options = arguments.peer_python, environment, arguments.rounds, arguments.compile_together
        races[key] = [result | {"rate": rate} for result in race(cases, *options)]
        write_whole(file, json.dumps(races).encode())
    print(f"{arguments.dtype}; {os.cpu_count()} cores; {table(list(races.values()))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(parse_arguments(), Path(folder))
