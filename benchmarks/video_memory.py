"""Times a long clip through Python and the command line, beside lone pairs, and watches memory."""

import argparse
import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from frames import enlarged

import flowjax
from flowjax.io.video import DEFAULT_RATE, VideoWriter


def timed(results: Iterator[object]) -> float:
    start = time.perf_counter()
    next(results)
    return time.perf_counter() - start


def main(arguments: argparse.Namespace, folder: Path) -> None:
    picture = enlarged(flowjax.read_image(arguments.image), arguments.size)
    writer = VideoWriter(clip := folder / "clip.mp4", picture.shape[:2], DEFAULT_RATE)
    for number in range(arguments.frames):
        writer.write(np.roll(picture, (number, 3 * number), axis=(0, 1)))
    writer.close()

    # First, while this process is small: a child's peak starts from its parent's.
    command = [sys.executable, "-m", "flowjax", "predict", clip, "--model", arguments.model]
    outputs = ["--weights", "random", "-o", folder / "flow", "-o", folder / "flow.mp4"]
    with subprocess.Popen([*command, *outputs], stdout=subprocess.DEVNULL) as process:
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    written = sorted(file.stat().st_mtime for file in folder.glob("flow/*.flo"))
    each = (written[-1] - written[5]) / (len(written) - 6)
    print(f"Command line, files and a video: {each:.3f} s a frame, peak {peak / 1e6:.2f} GB")

    estimate = flowjax.load(arguments.model, "random")
    stream, pairs = estimate.video(clip), (estimate(picture, picture) for _ in itertools.count())
    frame_times, pair_times = [], []
    for number in range(2, arguments.frames + 1):
        frame_times.append(timed(stream))
        if number % 10 == 2:
            pair_times.append(timed(pairs))
        if number in (30, arguments.frames):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"Python, peak after {number} frames: {peak / 1e6:.3f} GB")
    frame, pair = map(statistics.median, (frame_times, pair_times))
    print(f"Python: {frame:.3f} s a frame, {pair:.3f} s a lone pair")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="the clip pans over it")
    parser.add_argument("--model", default="raft-small")
    parser.add_argument("--size", type=int, nargs=2, default=[240, 432])
    parser.add_argument("--frames", type=int, default=300)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
