"""metrics.jsonl, and the same scalars with flow pictures for TensorBoard."""

import contextlib
import json
import math
import time
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from .. import io


class Logs:
    """Opening them drops the lines after `step`, which a killed run wrote and this one repeats."""

    def __init__(self, folder: io.PathLike, step: int) -> None:
        self._metrics = io.as_path(folder) / "metrics.jsonl"
        self._events = io.as_path(folder) / f"events.out.tfevents.{time.time_ns()}.flowjax"
        self.history: list[dict[str, Any]] = []
        for line in self._metrics.read_bytes().splitlines() if self._metrics.exists() else ():
            with contextlib.suppress(ValueError):  # A kill may have cut the last line short.
                self.history.append(json.loads(line))
        self.history = [row for row in self.history if row["step"] <= step]
        io.write_whole(self._metrics, b"".join(map(_line, self.history)))
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, step: int, scalars: Mapping[str, float], picture: np.ndarray | None) -> None:
        finite = {name: value for name, value in scalars.items() if math.isfinite(value)}
        self.history.append({"step": step, **{name: finite.get(name) for name in scalars}})
        io.append(self._metrics, _line(self.history[-1]))
        values = [Summary.Value(tag=name, simple_value=value) for name, value in finite.items()]
        if picture is not None:
            image = Summary.Image(encoded_image_string=io.encode_image(picture, ".jpg"))
            image.height, image.width, image.colorspace = picture.shape
            values.append(Summary.Value(tag="frame, truth, prediction", image=image))
        self._add_event(step=step, summary=Summary(value=values))

    def _add_event(self, **fields: Any) -> None:
        record = BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        io.append(self._events, record.getvalue())


def _line(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row).encode() + b"\n"
