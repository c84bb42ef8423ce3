"""Published checkpoints that load by name, and their download."""

import hashlib
import http.client
import os
import shutil
import urllib.request
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from tqdm import tqdm

from ..errors import FlowjaxError
from ..io import write_whole

_TORCHVISION = "https://download.pytorch.org/models/raft_{}.pth"
_PTLFLOW = "https://github.com/hmorimitsu/ptlflow/releases/download/weights1/{}.ckpt"


@dataclass(frozen=True)
class Checkpoint:
    """A published file. Scores are its publisher's: Sintel EPE clean / final, and KITTI 2015."""

    model: str
    url: str
    trained_on: str
    scores: str = ""
    licence: str = "BSD-3-Clause code; research-only data"

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def sha256_prefix(self) -> str:
        """Both publishers end a file's name with the start of its hash, and give no more of it."""
        return Path(self.file_name).stem.rpartition("-")[2]


_THINGS, _SINTEL, _KITTI = "Chairs, Things", "+ Sintel, KITTI, HD1K", "+ KITTI alone"
# "-v1" are torchvision's ports of the authors' weights; the plain names are its retrained ones.
CHECKPOINTS = {
    "raft-things": Checkpoint(
        "raft",
        _TORCHVISION.format("large_C_T_V2-1bb1363a"),
        _THINGS,
        "Sintel train 1.38 / 2.72, KITTI train Fl 16.07",
    ),
    "raft-sintel": Checkpoint(
        "raft",
        _TORCHVISION.format("large_C_T_SKHT_V2-ff5fadd5"),
        _SINTEL,
        "Sintel test 1.82 / 3.07",
    ),
    "raft-kitti": Checkpoint(
        "raft", _TORCHVISION.format("large_C_T_SKHT_K_V2-b5c70766"), _KITTI, "KITTI test Fl 5.19"
    ),
    "raft-things-v1": Checkpoint(
        "raft",
        _TORCHVISION.format("large_C_T_V1-22a6c225"),
        _THINGS,
        "Sintel train 1.44 / 2.79, KITTI train Fl 17.45",
    ),
    "raft-sintel-v1": Checkpoint(
        "raft",
        _TORCHVISION.format("large_C_T_SKHT_V1-0b8c9e55"),
        _SINTEL,
        "Sintel test 1.94 / 3.18",
    ),
    "raft-kitti-v1": Checkpoint(
        "raft", _TORCHVISION.format("large_C_T_SKHT_K_V1-4a6a5039"), _KITTI, "KITTI test Fl 5.10"
    ),
    "raft-small-things": Checkpoint(
        "raft-small",
        _TORCHVISION.format("small_C_T_V2-01064c6d"),
        _THINGS,
        "Sintel train 1.99 / 3.28, KITTI train Fl 25.24",
    ),
    "raft-small-things-v1": Checkpoint(
        "raft-small",
        _TORCHVISION.format("small_C_T_V1-ad48884c"),
        _THINGS,
        "Sintel train 2.12 / 3.28, KITTI train Fl 25.28",
    ),
    "raft-chairs-ptlflow": Checkpoint("raft", _PTLFLOW.format("raft-chairs-590f38f7"), "Chairs"),
    "raft-things-ptlflow": Checkpoint("raft", _PTLFLOW.format("raft-things-802bbcfd"), _THINGS),
    "raft-sintel-ptlflow": Checkpoint("raft", _PTLFLOW.format("raft-sintel-fb44381e"), _SINTEL),
    "raft-kitti-ptlflow": Checkpoint("raft", _PTLFLOW.format("raft-kitti-3a831a4b"), _KITTI),
    "raft-small-things-ptlflow": Checkpoint(
        "raft-small", _PTLFLOW.format("raft_small-things-b7d9f997"), _THINGS
    ),
}
DEFAULT_CHECKPOINTS = {
    "raft": "raft-sintel",
    "region-raft": "raft-sintel",
    "raft-small": "raft-small-things",
    "region-raft-small": "raft-small-things",
}


def cache_folder() -> Path:
    """$FLOWJAX_CACHE, or else flowjax in $XDG_CACHE_HOME or ~/.cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "flowjax")
    return Path(os.environ.get("FLOWJAX_CACHE") or default).expanduser()


def fetch(checkpoint: Checkpoint) -> bytes:
    """The file's content, checked against its hash. It is downloaded once."""
    path = cache_folder() / checkpoint.file_name
    cached = path.exists()
    content = path.read_bytes() if cached else _download(checkpoint.url, path)
    digest = hashlib.sha256(content).hexdigest()
    if not digest.startswith(checkpoint.sha256_prefix):
        source, fix = (path, "Delete it") if cached else (checkpoint.url, "Nothing was kept")
        raise FlowjaxError(
            f"{source} is damaged: its SHA-256 starts with {digest[:8]}, "
            f"not {checkpoint.sha256_prefix}. {fix}; then try again."
        )
    if not cached:
        write_whole(path, content)
    return content


def _download(url: str, destination: Path) -> bytes:
    content = BytesIO()
    try:
        with (
            urllib.request.urlopen(url, timeout=30) as response,
            tqdm.wrapattr(response, "read", response.length, desc=destination.name) as stream,
        ):
            shutil.copyfileobj(stream, content)
    except (OSError, http.client.HTTPException) as error:
        raise FlowjaxError(
            f"Cannot download {url} ({error}). Fetch it elsewhere and save it as {destination}."
        ) from None
    return content.getvalue()
