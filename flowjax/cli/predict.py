"""Estimate the flow between two images, or along videos and folders of frames."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import FlowjaxError, about, describe
from .safety import check_outputs
from .shared import (
    add_estimator_arguments,
    add_host_arguments,
    load_estimator,
    own_share,
)

if TYPE_CHECKING:
    from ..inference.outputs import Content, Output

# Two files are a pair of images, whatever their names, unless one has such an extension.
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".flv", ".3gp", ".ogv", ".mxf", ".y4m", ".h264", ".hevc"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="two images; or videos and folders of frames"
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        help=".flo, .flo5, .pfm or .npy for the numbers; .png, .jpg, ... for a picture. For clips, "
        "a folder, or .mp4, .mov, .mkv, .avi or .webm for a video of the colours. Repeatable",
    )
    parser.add_argument(
        "--backward", action="append", default=[], metavar="OUTPUT", help="the flow the other way"
    )
    parser.add_argument(
        "--occlusion",
        action="append",
        default=[],
        metavar="OUTPUT",
        help="a picture that is white where the next frame does not show a pixel",
    )
    parser.add_argument(
        "--kitti", action="store_true", help="write a .png as KITTI's 16-bit flow, not as a picture"
    )
    parser.add_argument(
        "--max-flow",
        type=float,
        metavar="PX",
        help="the length that a picture shows as full colour (default: the longest vector; "
        "for clips, 2%% of the diagonal)",
    )
    add_estimator_arguments(parser, default_iterations="the model's")
    clips = parser.add_argument_group("clips")
    clips.add_argument(
        "--format",
        action="append",
        metavar="EXTENSION",
        help="what goes into an output folder, such as flo, png or mp4; repeatable (default: flo)",
    )
    clips.add_argument("--warm-start", action="store_true", help="start from the previous pair")
    clips.add_argument(
        "--overwrite", action="store_true", help="start over, and replace another job's results"
    )
    add_host_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..io import as_path

    if not _targets(arguments):
        raise FlowjaxError("Name an output with -o.")
    paths = [as_path(path) for path in arguments.inputs]
    clips = [path.is_dir() or path.suffix.lower() in _VIDEO_SUFFIXES for path in paths]
    (_predict_pair if clips == [False, False] else _predict_clips)(arguments)


def _targets(arguments: argparse.Namespace) -> list[tuple["Content", str]]:
    given: dict[Content, list[str]] = {
        "forward": arguments.output,
        "backward": arguments.backward,
        "occlusion": arguments.occlusion,
    }
    return [(content, path) for content, paths in given.items() for path in paths]


def _output(arguments: argparse.Namespace, content: "Content", path: str, suffix: str) -> "Output":
    from ..inference.outputs import Output

    place = Path(path).expanduser()
    return Output(place, suffix.lower(), content, arguments.kitti, arguments.max_flow)


def _check_kitti(outputs: list["Output"]) -> None:
    if outputs[0].kitti and all(output.suffix != ".png" for output in outputs):
        raise FlowjaxError("--kitti needs an output that ends in .png.")


def _predict_pair(arguments: argparse.Namespace) -> None:
    from .. import io, ops
    from ..inference.outputs import encode_all, needs_backward

    targets = _targets(arguments)
    check_outputs([path for _, path in targets], [*arguments.inputs, arguments.weights])
    outputs = [_output(arguments, *target, Path(target[1]).suffix) for target in targets]
    _check_kitti(outputs)
    if arguments.format or arguments.warm_start or any(output.is_video for output in outputs):
        raise FlowjaxError(
            "--format, --warm-start and video outputs are for clips, not two images."
        )
    first, second = map(io.read_image, arguments.inputs)
    with about(" and ".join(arguments.inputs)):
        ops.check_frames(first, second)

    pending = load_estimator(arguments).start(first, second, backward=needs_backward(outputs))
    # All are encoded before any is written, so that a refusal leaves nothing behind.
    for (_, path), content in zip(targets, encode_all(outputs, pending, steady=False), strict=True):
        io.write_whole(path, bytes(content))
        print(path)


def _clip_outputs(arguments: argparse.Namespace, name: str | None) -> list["Output"]:
    """`name` sets a clip apart from the others, if there are several."""
    from .. import io
    from ..io.video import VIDEO_FORMATS

    outputs = []
    for content, path in _targets(arguments):
        suffix = Path(path).suffix.lower()
        if "://" in path:
            raise FlowjaxError(f"A clip's outputs must be local, but one is {path}.")
        if suffix in VIDEO_FORMATS and name is None:
            outputs.append(_output(arguments, content, path, suffix))
            continue
        if suffix in (*io.FLOW_FORMATS, *io.IMAGE_SUFFIXES, *_VIDEO_SUFFIXES, ".gif"):
            raise FlowjaxError(
                f"{path} cannot hold this flow. Name a folder, with a --format; or, for one clip, "
                f"a video ({', '.join(VIDEO_FORMATS)}). A single file takes exactly two images."
            )
        suffixes = [f".{given.lstrip('.').lower()}" for given in arguments.format or ["flo"]]
        if content == "occlusion":
            suffixes = [s for s in suffixes if s in VIDEO_FORMATS] or [".png"]
        for suffix in dict.fromkeys(suffixes):
            output = _output(arguments, content, path, suffix)
            inside = f"{name or 'flow'}{suffix}" if output.is_video else name or ""
            outputs.append(dataclasses.replace(output, path=output.path / inside))
    _check_kitti(outputs)
    return outputs


def _clip_names(inputs: list[str]) -> list[str | None]:
    """Each clip's name without its extension, and with the folders that tell equal names apart."""
    paths = [Path(path).expanduser().absolute() for path in inputs]
    parts = [(path if path.is_dir() else path.with_suffix("")).parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ["/".join(path[-depth:]).replace("../", "") for path in parts]
        if len(set(names)) == len(names):
            return [None] if len(names) == 1 else list(names)
    twin = next(given for given, path in zip(inputs, parts, strict=True) if parts.count(path) > 1)
    raise FlowjaxError(f"Two clips have the name of {twin}, and their outputs would collide.")


def _predict_clips(arguments: argparse.Namespace) -> None:
    from .. import io
    from ..inference.clip_queue import run_clips
    from ..io.clips import Clip

    for path in arguments.inputs:
        if Path(path).suffix.lower() in io.IMAGE_SUFFIXES and not io.as_path(path).is_dir():
            raise FlowjaxError(f"{path} is an image. Give exactly two, or the folder of them all.")
    plans = [_clip_outputs(arguments, name) for name in _clip_names(arguments.inputs)]
    inputs = [*arguments.inputs, arguments.weights]
    check_outputs([o.path for plan in plans for o in plan if o.is_video], inputs)
    folders = {(o.path, o.content): None for plan in plans for o in plan if not o.is_video}
    check_outputs([folder for folder, _ in folders], inputs, folders=True)

    clips, failures = [], []
    for path, outputs in own_share(arguments, list(zip(arguments.inputs, plans, strict=True))):
        try:
            clips.append((Clip.open(path), outputs))
        except (FlowjaxError, OSError) as error:
            failures.append(describe(error))
    if clips:
        options = {"warm_start": arguments.warm_start, "overwrite": arguments.overwrite}
        ends = run_clips(load_estimator(arguments), clips, keep_records=len(plans) > 1, **options)
        failures += filter(None, ends)
        done = [o for (_, plan), end in zip(clips, ends, strict=True) if not end for o in plan]
        for path in dict.fromkeys(output.path for output in done):
            print(path)
    if failures:
        count = f"{len(failures)} of the clips failed.\n" * (len(plans) > 1)
        raise FlowjaxError(count + "\n".join(failures))
