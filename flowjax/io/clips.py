"""A clip: a video file, or a folder of frames."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from ..errors import FlowjaxError
from .files import PathLike, as_path
from .images import IMAGE_SUFFIXES, Frame, read_image
from .prefetch import prefetch
from .video import DEFAULT_RATE, read_video, video_length


def _natural_order(name: str) -> list[str | int]:
    """Numbers by value, so that 2 comes before 10, and letters in either case."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", name.casefold()))]


@dataclass(frozen=True)
class Clip:
    """`files` and `names` are a folder's frames and their stems. A video's frames are numbered."""

    path: PathLike
    length: int | None
    rate: Fraction = DEFAULT_RATE
    files: tuple[PathLike, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: PathLike) -> "Clip":
        """In a folder, hidden files and whatever is not named as an image are left out."""
        folder = as_path(path)
        if not folder.is_dir():
            return cls(path, *video_length(path))
        files = sorted(
            (
                file
                for file in folder.iterdir()
                if file.suffix.lower() in IMAGE_SUFFIXES
                and file.name[0] != "."
                and not file.is_dir()
            ),
            key=lambda file: (_natural_order(file.stem), file.name),
        )
        if not files:
            raise FlowjaxError(f"{path} holds no frames ({', '.join(IMAGE_SUFFIXES)}).")
        names = tuple(file.stem for file in files)
        name, count = collections.Counter(names).most_common(1)[0]
        if count > 1:
            twins = " and ".join(file.name for file in files if file.stem == name)
            raise FlowjaxError(f"{path} holds both {twins}, so the order of its frames is unclear.")
        return cls(path, len(files), DEFAULT_RATE, tuple(files), names)

    def name(self, index: int) -> str:
        """A frame's name, which the flow from it to the next frame also gets."""
        return self.names[index] if self.names else f"{index:06d}"

    def among(self, names: set[str]) -> set[str]:
        """Those of `names` that a frame of this clip might have."""
        return names.intersection(self.names) if self.names else set(filter(str.isdecimal, names))

    def frames(self) -> Iterator[Frame]:
        frames = prefetch(read_image, self.files, 4) if self.files else read_video(self.path)
        size = None
        for index, frame in enumerate(frames):
            size = size or frame.shape
            if frame.shape != size:
                odd, first = (self.files[i] if self.files else f"frame {i}" for i in (index, 0))
                raise FlowjaxError(
                    f"The frames of {self.path} differ in size: {odd} is "
                    f"{frame.shape[0]}x{frame.shape[1]}, but {first} is {size[0]}x{size[1]}."
                )
            yield frame


def read_frames(path: PathLike) -> Iterator[Frame]:
    """The upright RGB frames of a video file, or of a folder in natural order, one at a time."""
    return Clip.open(path).frames()
