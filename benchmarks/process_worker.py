"""Jobs that are whole processes: the command line on a pair, on a video, and on a data set."""

import functools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from worker import Case, host_peak, reply, serve

HERE = Path(__file__).resolve().parent
PIXELS = 20_000_000  # In a long video or data set: enough for its threads to warm up.

Step = Callable[[], float]


def timed(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start


def write_pair(case: Case) -> list[str]:
    names = ["a.png", "b.png"]
    for name, batch in zip(names, case.frames(), strict=True):
        cv2.imwrite(name, batch[0, ..., ::-1])
    return names


def panning(case: Case, count: int) -> list[np.ndarray]:
    return [np.roll(case.frames()[0][0], (n, 3 * n), axis=(0, 1)) for n in range(count)]


def model_options(case: Case) -> list[object]:
    options: list[object] = ["--iterations", case.iterations, "--dtype", case.dtype]
    options += ["--correlation", case.correlation]
    options += ["--option", "levels=6"] * (case.model == "spynet")
    if case.model == "s2f":
        return options
    timed("-m", "flowjax", "convert", "random", "--model", case.model, "-o", "w.safetensors")
    return [*options, "--weights", "w.safetensors"]


def command(case: Case) -> Step:
    arguments = "predict", *write_pair(case), "-o", "flow.npy", *model_options(case)
    return functools.partial(timed, "-m", "flowjax", *arguments)


def torchvision_command(case: Case) -> Step:
    name = "raft_small" if case.model.endswith("small") else "raft_large"
    model = f"torchvision.models.optical_flow.{name}()"
    timed("-c", f"import torch, torchvision; torch.save({model}.state_dict(), 'w.pth')")
    arguments = name, "w.pth", case.iterations, *write_pair(case), "flow.npy"
    return functools.partial(timed, HERE / "torchvision_script.py", *arguments)


def per_pair(case: Case, prepare: Callable[[int], Step]) -> Step:
    """A long run less a short one, which leaves the start of the process out."""
    extra = case.batch * min(max(PIXELS // (case.height * case.width * case.batch), 2), 200)
    short, long = prepare(case.batch), prepare(case.batch + extra)
    steps = iter([short])  # The first call only fills the cache.
    return lambda: next(steps, lambda: case.batch * (long() - short()) / extra)()


def video(case: Case) -> Step:
    from flowjax.io.video import DEFAULT_RATE, VideoWriter

    options = "-o", "out", "--overwrite", *model_options(case)

    def prepare(pairs: int) -> Step:
        writer = VideoWriter(Path(f"{pairs}.mp4"), (case.height, case.width), DEFAULT_RATE)
        for frame in panning(case, pairs + 1):
            writer.write(frame)
        writer.close()
        return functools.partial(timed, "-m", "flowjax", "predict", f"{pairs}.mp4", *options)

    return per_pair(case, prepare)


def evaluation(case: Case) -> Step:
    """Sintel's layout, which has the most metrics."""
    from flowjax import write_flow, write_image

    options = "--dataset", "sintel-final", "--batch-size", case.batch, *model_options(case)

    def prepare(pairs: int) -> Step:
        for number, frame in enumerate(panning(case, pairs + 1)):
            name = f"{pairs}/training/{{}}/scene/frame_{number:04d}"
            write_image(f"{name.format('final')}.png", frame)
            write_image(f"{name.format('occlusions')}.png", np.uint8(255) * (frame > 200))
            write_flow(f"{name.format('flow')}.flo", np.full((*frame.shape[:2], 2), (3, 1)))
        return functools.partial(timed, HERE.parent / "eval.py", "--data-dir", pairs, *options)

    return per_pair(case, prepare)


def main(case: Case) -> None:
    jobs = {"command": command, "video": video, "eval": evaluation}
    step = jobs[case.job](case) if case.mode == "flowjax" else torchvision_command(case)
    os.environ |= {"FLOWJAX_CACHE": str(Path.cwd()), "JAX_ENABLE_COMPILATION_CACHE": "true"}
    serve(step, lambda: host_peak(resource.RUSAGE_CHILDREN))
    reply()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(Case(**json.loads(sys.argv[1])))
