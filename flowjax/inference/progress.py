"""The record of how far a clip's job has come: a safetensors file with JSON metadata."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import Float

from .. import io

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Progress:
    """What a job needs to carry on.

    Attributes:
        job: a digest of the model, its weights, the options and the outputs.
        pairs: how many, from the first, every output holds.
        checksum: of those pairs' frames.
        coarse_flow: the last pair's, for a warm start.
    """

    job: str
    pairs: int = 0
    checksum: int = 0
    finished: bool = False
    coarse_flow: Float[np.ndarray, "1 rows columns 2"] | None = None

    def write(self, path: Path) -> None:
        fields = {"format_version": FORMAT_VERSION, **vars(self)}
        flow = fields.pop("coarse_flow")
        tensors = {} if flow is None else {"coarse_flow": np.ascontiguousarray(flow)}
        io.write_whole(path, safetensors.numpy.save(tensors, {"flowjax": json.dumps(fields)}))

    @classmethod
    def read(cls, path: Path, job: str) -> "Progress | None":
        """None unless there is a readable record of this very job."""
        try:
            with safetensors.safe_open(path, "np") as file:
                fields = json.loads(file.metadata()["flowjax"])
                tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        except (FileNotFoundError, safetensors.SafetensorError):
            return None
        same = fields.pop("format_version") == FORMAT_VERSION and fields["job"] == job
        return cls(**fields, **tensors) if same else None
