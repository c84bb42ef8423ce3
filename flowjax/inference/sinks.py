"""Where a clip's results go, in forms that an interrupted job can carry on from."""

import itertools
import shutil
from pathlib import Path
from typing import Any

from .. import io
from ..io.clips import Clip
from ..io.video import VideoWriter, join_videos
from .outputs import Output


class FolderSink:
    """One file for each pair."""

    pairs_per_commit = 1

    def __init__(self, output: Output, clip: Clip) -> None:
        self._folder, self._suffix, self._clip = output.path, output.suffix, clip
        self.record = output.path / ".flowjax-progress"

    def _file(self, index: int) -> Path:
        return self._folder / (self._clip.name(index) + self._suffix)

    def existing(self) -> list[Path]:
        """Files that are there already, under names that this job writes."""
        names = {file.stem for file in self._folder.glob(f"*{self._suffix}")}
        return [self._folder / (name + self._suffix) for name in sorted(self._clip.among(names))]

    def holds(self, pairs: int) -> int:
        """How many of the first `pairs` are there, without a gap."""
        return next((i for i in range(pairs) if not self._file(i).is_file()), pairs)

    def begin(self, index: int) -> None: ...

    def write(self, index: int, content: Any) -> None:
        io.write_whole(self._file(index), content)

    def commit(self) -> None: ...

    def finish(self) -> None: ...


class VideoSink:
    """Short videos in a hidden folder, joined at the end. A file that is cut off would be lost."""

    pairs_per_commit = 32

    def __init__(self, output: Output, clip: Clip) -> None:
        self._path, self._rate = output.path, clip.rate
        self._folder = output.path.with_name(f".{output.path.name}.parts")
        self._open = self._folder / f"open{output.suffix}"
        self._writer: VideoWriter | None = None
        self._first = self._end = 0
        self.record = output.path.with_name(f".{output.path.name}.flowjax-progress")

    def _parts(self) -> dict[tuple[int, ...], Path]:
        """By their first pair and the one after their last."""
        files = self._folder.glob("[0-9]*-[0-9]*")
        return dict(sorted((tuple(map(int, file.stem.split("-"))), file) for file in files))

    def existing(self) -> list[Path]:
        """None is in the way: a video replaces an earlier one whole."""
        return []

    def holds(self, pairs: int) -> int:
        return pairs * (sum(end - first for first, end in self._parts() if end <= pairs) == pairs)

    def begin(self, index: int) -> None:
        for _, file in itertools.dropwhile(lambda part: part[0][1] <= index, self._parts().items()):
            file.unlink()
        self._first = index

    def write(self, index: int, content: Any) -> None:
        if self._writer is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._writer = VideoWriter(self._open, content.shape[:2], self._rate)
        self._writer.write(content)
        self._end = index + 1

    def commit(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
            self._open.replace(self._open.with_stem(f"{self._first}-{self._end}"))
            self._first = self._end

    def finish(self) -> None:
        join_videos(self._parts().values(), self._path, self._rate)
        shutil.rmtree(self._folder)
