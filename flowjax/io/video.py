"""Video files, through PyAV. It gets open files, so no name is taken for a URL or a pattern.

It is imported on first use: it is slow to load, and work on images never needs it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import numpy as np
from jaxtyping import UInt8

from ..errors import FlowjaxError, about
from .files import PathLike, as_path, replacing
from .limits import MAX_PIXELS, check_pixels

Picture = UInt8[np.ndarray, "height width 3"]

_H264 = "libx264", {"crf": "16", "bf": "0"}  # Without B-frames, packets are in display order.
_VP9 = "libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4"}
# What is written, by extension: the container, and the codec with its options.
VIDEO_FORMATS = {
    ".mp4": ("mp4", _H264),
    ".mov": ("mov", _H264),
    ".mkv": ("matroska", _H264),
    ".avi": ("avi", _H264),
    ".webm": ("webm", _VP9),
}
DEFAULT_RATE = Fraction(25)


@contextlib.contextmanager
def _open(path: PathLike) -> Iterator[Any]:
    import av

    with about(path), as_path(path).open("rb") as file:
        try:
            # A playlist names other files and hosts. With no protocol allowed, it opens none.
            with av.open(file, options={"protocol_whitelist": "none"}) as container:
                if not container.streams.video:
                    raise FlowjaxError("The file holds no video.")
                decoder = cast(av.VideoStream, container.streams.best("video")).codec_context
                if decoder is None:
                    raise FlowjaxError("FFmpeg has no decoder for this video's codec.")
                check_pixels(decoder.height, decoder.width)
                yield container
        except (av.FFmpegError, OSError) as error:
            raise FlowjaxError(
                "Cannot read a video: the file is empty, truncated, damaged or of another kind "
                f"({error.strerror})."
            ) from None


def video_length(path: PathLike) -> tuple[int | None, Fraction]:
    """The number of frames, if the header gives it, and the frames per second."""
    with _open(path) as container:
        stream = container.streams.best("video")
        return stream.frames or None, stream.average_rate or stream.guessed_rate or DEFAULT_RATE


def read_video(path: PathLike) -> Iterator[Picture]:
    """The frames, one at a time, as upright 8-bit RGB. Damage that decoding finds is an error."""
    with _open(path) as container:
        stream = container.streams.best("video")
        stream.codec_context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        number, packets, seconds = 0, 0, 0.0
        slack = 3 / (stream.guessed_rate or 1)
        for packet in container.demux():
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                seconds = max(seconds, (time + (packet.duration or 0)) * packet.time_base)
            if packet.stream.type == "audio":  # A header's duration may count its encoder's delay.
                slack = max(slack, 3 * (packet.duration or 0) * (packet.time_base or 0))
            if packet.stream is not stream:
                continue
            packets += packet.size > 0
            for frame in packet.decode():
                if frame.is_corrupt or packet.is_corrupt:
                    raise FlowjaxError(f"The video is damaged near frame {number}.")
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)).copy()
                number += 1
        # A file that is cut between two packets just ends. Trimmed ones list frames they lack.
        promised = (container.duration or 0) / 1e6
        if not number:
            raise FlowjaxError("The video is truncated or empty: it has no frames.")
        if packets != stream.frames and seconds < promised - slack:
            raise FlowjaxError(
                f"The video is truncated: it ends after {float(seconds):.2f} of {promised:.2f} s."
            )


class VideoWriter:
    """Encodes pictures of one size into a file, which is whole only after `close`."""

    def __init__(self, path: Path, size: tuple[int, ...], rate: Fraction) -> None:
        import av

        container, (codec, options) = VIDEO_FORMATS[path.suffix.lower()]
        self._file = path.open("wb")
        self._container = av.open(self._file, "w", container)
        self._stream = cast(av.VideoStream, self._container.add_stream(codec, rate, dict(options)))
        encoder = self._stream.codec_context
        encoder.height, encoder.width = size
        # Players prefer halved colour, but an odd side cannot be halved.
        encoder.pix_fmt = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
        # BT.601, which the conversion uses, and players would not guess.
        encoder.colorspace = 6

    def write(self, picture: Picture) -> None:
        import av

        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))

    def close(self) -> None:
        with self._file, self._container:
            self._container.mux(self._stream.encode())


def join_videos(parts: Iterable[Path], path: Path, rate: Fraction) -> None:
    """Puts `VideoWriter`'s files end to end, without encoding them again."""
    import av

    container = VIDEO_FORMATS[path.suffix.lower()][0]
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        av.open(file, "w", container) as out,
    ):
        stream, count = None, 0
        for part in parts:
            with _open(part) as source:
                if stream is None:
                    stream = out.add_stream_from_template(source.streams.video[0], opaque=True)
                    stream.time_base = 1 / rate
                packets = [packet for packet in source.demux() if packet.size]
            for packet in packets:
                packet.stream, packet.time_base = stream, 1 / rate
                packet.pts, packet.dts, packet.duration = count, count, 1
                out.mux(packet)
                count += 1
