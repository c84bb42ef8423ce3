"""Streams a long clip through `estimate.video`, and prints the peak memory along the way."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from frames import enlarged
from worker import host_peak

import flowjax
from flowjax.io.video import DEFAULT_RATE, VideoWriter


def main(arguments: argparse.Namespace, clip: Path) -> None:
    picture = enlarged(flowjax.read_image(arguments.image), arguments.size)
    writer = VideoWriter(clip, picture.shape[:2], DEFAULT_RATE)
    for number in range(arguments.frames):
        writer.write(np.roll(picture, (number, 3 * number), axis=(0, 1)))
    writer.close()
    for number, _ in enumerate(flowjax.load(arguments.model, "random").video(clip), 2):
        if number in (30, arguments.frames):
            print(f"Peak after {number} frames: {host_peak() / 1e9:.3f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="the clip pans over it")
    parser.add_argument("--model", default="raft-small")
    parser.add_argument("--size", type=int, nargs=2, default=[240, 432])
    parser.add_argument("--frames", type=int, default=300)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder, "clip.mp4"))
