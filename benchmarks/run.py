"""Times flowjax and the PyTorch versions in turns, on whatever device is present.

Every contender lives in a process of its own, so that its memory is its own, and waits while the
others run. docs/performance.md has the method and the figures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from frames import enlarged
from tabulate import tabulate
from worker import Case

from flowjax import read_image
from flowjax.models import create

HERE = Path(__file__).resolve().parent


class Contender:
    def __init__(self, case: Case, python: str, environment: dict[str, str]) -> None:
        script = HERE / ("flowjax_worker.py" if case.mode == "flowjax" else "peer_worker.py")
        self.case, self.facts, self.times = case, dict[str, Any](), list[float]()
        self.process = subprocess.Popen(
            [python, script, case.to_json()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            text=True,
            bufsize=1,
        )

    def listen(self) -> None:
        for line in self.process.stdout:
            if line.startswith("RESULT "):
                self.facts |= json.loads(line.removeprefix("RESULT "))
                return
        sys.exit(f"{self.case} failed; its error is above.")

    def time(self) -> None:
        self.process.stdin.write("\n")
        self.listen()
        self.times.append(self.facts["seconds"])

    def finish(self) -> None:
        self.process.stdin.close()
        if self.case.mode == "flowjax":
            self.listen()
        self.process.wait()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        default=["raft", "region-raft", "raft-small"],
        help="each as NAME or NAME:ITERATIONS",
    )
    parser.add_argument(
        "--peers", nargs="*", default=["eager", "compiled"], choices=["eager", "compiled"]
    )
    parser.add_argument(
        "--size", type=int, nargs=2, default=[436, 1024], metavar=("HEIGHT", "WIDTH")
    )
    parser.add_argument("--frames", nargs=2, help="two images, resized (default: noise)")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--iterations", type=int, help="(default: each model's own)")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--training", action="store_true", help="time a whole training step")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--peer-python",
        default=os.environ.get("FLOWJAX_PEER_PYTHON", sys.executable),
        help="a Python that has the peers (default: $FLOWJAX_PEER_PYTHON, or this one)",
    )
    parser.add_argument(
        "--compile-together", action="store_true", help="saves time where there are cores to spare"
    )
    return parser.parse_args()


def table(contenders: list[Contender], rate: float) -> str:
    best = {(c.case.model, c.case.mode): min(c.times) for c in contenders}
    rows = []
    for contender in contenders:
        case, facts, seconds = contender.case, contender.facts, min(contender.times)
        row = {
            "model": case.model,
            "iterations": case.iterations,
            "run by": case.mode if case.mode == "flowjax" else f"{case.peer} {case.mode}",
            "best ms": f"{seconds * 1e3:.1f}",
            "median ms": f"{statistics.median(contender.times) * 1e3:.1f}",
            "peak GB": f"{facts['peak_bytes'] / 1e9:.2f}",
            "compile s": f"{facts['first_call'] - seconds:.1f}" if case.mode != "eager" else "",
        }
        if case.mode == "flowjax":
            for mode in ("eager", "compiled"):
                peer = best.get((case.model.removeprefix("region-"), mode))
                row[f"vs {mode}"] = f"{peer / seconds:.2f}x" if peer else ""
            for label, key in (("direct floor", "direct_operations"), ("own floor", "operations")):
                row[label] = f"{facts[key] / rate / seconds:.0%} of {facts[key] / 1e9:.0f} GFLOP"
        if "scene_seconds" in facts:
            row["synthetic scenes"] = f"{facts['scene_seconds'] / seconds:.0%} of a step"
        rows.append(row)
    return tabulate(rows, "keys", "github", disable_numparse=True)


def main(arguments: argparse.Namespace, empty_cache: str) -> None:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")]),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "TORCHINDUCTOR_CACHE_DIR": empty_cache,
    }
    floor = [sys.executable, HERE / "floor.py", arguments.dtype]
    rate = float(subprocess.check_output(floor, env=environment))

    frames_file = arguments.frames and str(Path(empty_cache, "frames.npy"))
    if frames_file:
        np.save(frames_file, [enlarged(read_image(f), arguments.size) for f in arguments.frames])

    models = {}
    for name, _, count in (text.partition(":") for text in arguments.models):
        models[name] = int(count or arguments.iterations or create(name).iterations)
    peer_models = {model.removeprefix("region-"): count for model, count in models.items()}
    entries = [("flowjax", *entry) for entry in models.items()]
    entries += [
        (mode, *entry)
        for entry in peer_models.items()
        if entry[0] != "s2f"
        for mode in arguments.peers
    ]
    contenders = []
    for mode, model, iterations in entries:
        case = Case(
            mode,
            model,
            arguments.dtype,
            *arguments.size,
            arguments.batch,
            iterations,
            arguments.training,
            frames_file,
        )
        print(f"Starting {mode} {model}", file=sys.stderr)
        python = sys.executable if mode == "flowjax" else arguments.peer_python
        contenders.append(Contender(case, python, environment))
        if not arguments.compile_together:
            contenders[-1].listen()
    for contender in contenders if arguments.compile_together else ():
        contender.listen()
    for _ in range(arguments.rounds):
        for contender in contenders:
            contender.time()
    for contender in contenders:
        contender.finish()

    setups = dict.fromkeys(f"{c.facts['versions']} on {c.facts['device']}" for c in contenders)
    print(
        f"{'x'.join(map(str, arguments.size))}, batch {arguments.batch}, "
        f"{arguments.dtype}; {'; '.join(setups)}; {os.cpu_count()} cores; "
        f"matrix products at {rate / 1e9:,.0f} GFLOP/s\n\n{table(contenders, rate)}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(parse_arguments(), folder)
