"""Estimate the flow from one frame to another."""

import argparse
from pathlib import Path

from ..errors import FlowjaxError, about, unknown_name
from .shared import add_estimator_arguments, check_outputs, load_estimator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("frame1")
    parser.add_argument("frame2")
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        required=True,
        help=".flo, .flo5, .pfm or .npy for the numbers; .png, .jpg, ... for a picture; repeatable",
    )
    parser.add_argument(
        "--kitti", action="store_true", help="write a .png as KITTI's 16-bit flow, not as a picture"
    )
    parser.add_argument(
        "--max-flow",
        type=float,
        metavar="PX",
        help="the length that a picture shows as full colour",
    )
    add_estimator_arguments(parser, default_iterations="12")


def run(arguments: argparse.Namespace) -> None:
    from .. import io, ops
    from ..visualize import flow_to_color

    outputs: list[str] = arguments.output
    check_outputs(outputs, [arguments.frame1, arguments.frame2, arguments.weights])
    suffixes = [Path(output).suffix.lower() for output in outputs]
    formats = dict.fromkeys([*io.FLOW_FORMATS, *io.IMAGE_SUFFIXES])
    for suffix in set(suffixes) - formats.keys():
        raise unknown_name("output format", suffix, formats)
    if arguments.kitti and ".png" not in suffixes:
        raise FlowjaxError("--kitti needs an output that ends in .png.")
    frames = io.read_image(arguments.frame1), io.read_image(arguments.frame2)
    with about(f"{arguments.frame1} and {arguments.frame2}"):
        ops.check_frames(*frames)

    flow = load_estimator(arguments)(*frames)

    def encode(suffix: str) -> bytes:
        if suffix in io.FLOW_FORMATS and (suffix != ".png" or arguments.kitti):
            return io.encode_flow(flow, None, suffix)
        return io.encode_image(flow_to_color(flow, max_flow=arguments.max_flow), suffix)

    # All are encoded before any is written, so that a refusal leaves nothing behind.
    for output, content in zip(outputs, list(map(encode, suffixes)), strict=True):
        io.write_whole(output, content)
        print(output)
