"""One clip from start to end. Threads decode ahead of the device, and write behind it."""

import collections
import dataclasses
import hashlib
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from ..errors import FlowjaxError, about
from ..io.clips import Clip
from ..io.images import Frame
from ..io.prefetch import read_ahead
from ..models import name_of, options_of
from .estimator import Estimator
from .outputs import Output, encode_all, needs_backward
from .progress import Progress
from .results import Pending
from .sinks import FolderSink, VideoSink

_AHEAD = 4  # Frames decoded before they are needed, and pairs waiting to be written.


class _Decoded(NamedTuple):
    """`checksum` covers this frame and all before it."""

    frame: Frame
    checksum: int


class ClipJob:
    """Writes a clip's flow to its outputs, or what an earlier run of the same job left undone."""

    def __init__(
        self, estimator: Estimator, clip: Clip, outputs: list[Output], *, warm_start: bool
    ) -> None:
        outputs = sorted(outputs, key=lambda output: output.is_video)
        self._estimator, self._clip, self._outputs = estimator, clip, outputs
        self._warm_start = warm_start
        self._sinks = [(VideoSink if o.is_video else FolderSink)(o, clip) for o in outputs]
        self.record = self._sinks[0].record
        self._progress = Progress(self._digest())

    def _digest(self) -> str:
        """Of all that decides the results, but for the frames. Folders may be moved together."""
        estimator, model = self._estimator, self._estimator.model
        options = {k: v for k, v in options_of(model).items() if k != "correlation"}
        outputs = [
            vars(output) | {"path": os.path.relpath(output.path, self.record.parent)}
            for output in self._outputs
        ]
        settings = estimator.scale, estimator.cascade, self._warm_start
        digest = hashlib.sha256(repr((name_of(model), options, settings, outputs)).encode())
        for tensor in jax.tree.leaves(estimator.variables):
            digest.update(np.asarray(tensor).tobytes())
        return digest.hexdigest()

    def _decode(self) -> Iterator[_Decoded]:
        checksum = 0
        for frame in self._clip.frames():
            checksum = zlib.crc32(frame.data, checksum)
            yield _Decoded(frame, checksum)

    def _resume(self, overwrite: bool) -> Iterator[_Decoded]:
        """Sets the progress, and returns the frames from the first one that is still needed."""
        frames = self._decode()
        earlier = None if overwrite else Progress.read(self.record, self._progress.job)
        last = earlier and next(itertools.islice(frames, earlier.pairs, None), None)
        if not (earlier and last and (last.checksum == earlier.checksum or not earlier.pairs)):
            self._make_room(overwrite)
            return self._decode()

        held = [sink.holds(earlier.pairs) for sink in self._sinks]
        following = list(itertools.islice(frames, 1))
        if earlier.finished and not following:
            self._progress = earlier
            pairs = zip(self._outputs, held, strict=True)
            if all(o.path.is_file() if o.is_video else n == earlier.pairs for o, n in pairs):
                return iter(())
        if min(held) == earlier.pairs:
            self._progress = dataclasses.replace(earlier, finished=False)
            return itertools.chain([last], following, frames)
        # Results are missing. A warm start or a video can only go back to the beginning.
        again = 0 if self._warm_start or any(o.is_video for o in self._outputs) else min(held)
        self._progress = Progress(earlier.job, again)
        return itertools.islice(self._decode(), again, None)

    def _make_room(self, overwrite: bool) -> None:
        """Results of two jobs must never mix, and none is deleted unasked."""
        files = [file for sink in self._sinks for file in sink.existing()]
        if files and not overwrite:
            raise FlowjaxError(
                f"{files[0]} exists, and is not from these frames, this model and these options. "
                "Choose another folder, or add --overwrite."
            )
        self.record.unlink(missing_ok=True)
        for file in files:
            file.unlink()

    def run(self, report: Callable[[int], Any], stop: threading.Event, *, overwrite: bool) -> None:
        """`report` gets each rise in the pairs done. After `stop`, it saves and returns."""
        frames = self._resume(overwrite)
        report(self._progress.pairs)
        if self._progress.finished:
            return
        for sink in self._sinks:
            sink.begin(self._progress.pairs)
        started = self._progress
        try:
            self._compute(frames, report, stop)
        finally:
            if self._progress is not started:
                self._commit()
        if stop.is_set():
            return
        if not self._progress.pairs:
            raise FlowjaxError(f"{self._clip.path} has fewer than the two frames that flow needs.")
        for sink in self._sinks:
            sink.finish()
        dataclasses.replace(self._progress, finished=True).write(self.record)

    def _compute(
        self, decoded: Iterator[_Decoded], report: Callable[[int], Any], stop: threading.Event
    ) -> None:
        checksum = 0

        def frames() -> Iterator[Frame]:
            nonlocal checksum
            for item in itertools.takewhile(
                lambda _: not stop.is_set(), read_ahead(decoded, _AHEAD)
            ):
                checksum = item.checksum
                yield item.frame

        def write(pending: Pending, contents: Future, checksum: int, before: list[Future]) -> None:
            for future in before:  # Nothing is written after a failure.
                future.result()
            self._write(pending, contents, checksum)
            report(1)

        stream = self._estimator.stream(
            frames(),
            warm_start=self._warm_start,
            backward=needs_backward(self._outputs),
            previous_flow=self._progress.coarse_flow,
        )
        writes, running = collections.deque[Future](), None
        with ThreadPoolExecutor(_AHEAD) as encoders, ThreadPoolExecutor(1) as writer:
            for pending in stream:
                contents = encoders.submit(encode_all, self._outputs, pending, steady=True)
                writes.append(writer.submit(write, pending, contents, checksum, list(writes)[-1:]))
                jax.block_until_ready(running)  # One pair is queued behind it, so no device idles.
                running = pending.outputs
                while len(writes) > _AHEAD or (len(writes) > 1 and writes[0].done()):
                    writes.popleft().result()
        for future in writes:
            future.result()

    def _write(self, pending: Pending, encoded: Future, checksum: int) -> None:
        index = self._progress.pairs
        with about(f"{self._clip.path}, pair {self._clip.name(index)}"):
            contents = encoded.result()
        if not index:  # Claims the files that follow.
            self._progress.write(self.record)
        for sink, content in zip(self._sinks, contents, strict=True):
            sink.write(index, content)
        coarse_flow = pending.outputs[0].coarse_flow if self._warm_start else None
        self._progress = Progress(
            self._progress.job, index + 1, checksum, coarse_flow=jax.device_get(coarse_flow)
        )
        if (index + 1) % max(sink.pairs_per_commit for sink in self._sinks) == 0:
            self._commit()

    def _commit(self) -> None:
        for sink in self._sinks:
            sink.commit()
        self._progress.write(self.record)
