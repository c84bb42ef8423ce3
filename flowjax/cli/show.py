"""Draw a flow file, or its error against ground truth."""

import argparse

from ..errors import FlowjaxError
from .safety import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", help="a .flo, .flo5, .pfm, .npy or KITTI .png file")
    parser.add_argument("-o", "--output", required=True, help="a picture: .png, .jpg, ...")
    parser.add_argument("--truth", metavar="FILE", help="draw the error against this flow instead")
    parser.add_argument("--arrows", action="store_true", help="add a grid of vectors")
    parser.add_argument("--legend", action="store_true", help="add the colours' key below")
    parser.add_argument(
        "--max-flow",
        type=float,
        metavar="PX",
        help="the length shown as full colour (default: the longest vector; for errors, 10)",
    )


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from .. import drawing, io
    from ..metrics import endpoint_error

    check_outputs([arguments.output], [arguments.flow, arguments.truth])
    flow, valid = io.read_flow(arguments.flow)
    options = {
        "max_flow": arguments.max_flow,
        "arrows": arguments.arrows,
        "legend": arguments.legend,
    }
    if arguments.truth is None:
        io.write_image(arguments.output, drawing.draw_flow(flow, valid, **options))
        print(arguments.output)
        return
    truth, known = io.read_flow(arguments.truth)
    if truth.shape != flow.shape:
        sizes = ("x".join(map(str, mask.shape)) for mask in (valid, known))
        raise FlowjaxError(f"The flow and its truth differ in size: {' and '.join(sizes)}.")
    if not (both := valid & known).any():
        raise FlowjaxError("No pixel is valid in both the flow and its truth.")
    io.write_image(arguments.output, drawing.draw_error(flow, truth, both, **options))
    error = np.mean(endpoint_error(flow, truth)[both], dtype=float)
    print(f"{arguments.output}: mean endpoint error {error:.3f} px over {both.sum():,} pixels")
