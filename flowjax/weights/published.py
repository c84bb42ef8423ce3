"""Published checkpoints that load by name, and their download."""

import hashlib
import http.client
import os
import shutil
import sys
import urllib.request
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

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
    options: dict[str, Any] = field(default_factory=dict)  # Of the model; the file does not say.
    notice: str = ""  # Shown whenever it is fetched.

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def sha256_prefix(self) -> str:
        """Each publisher ends a file's name with the start of its hash, and gives no more."""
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
    "dip-things": Checkpoint(
        "dip",
        _PTLFLOW.format("dip-things-688d52a0"),
        _THINGS,
        "Sintel train 1.30 / 2.82, KITTI train Fl 13.73",
    ),
    "dip-sintel": Checkpoint(
        "dip", _PTLFLOW.format("dip-sintel-7abeb652"), "+ Sintel", "Sintel test 1.67 / 3.22"
    ),
    "dip-kitti": Checkpoint(
        "dip", _PTLFLOW.format("dip-kitti-b0b678b4"), _SINTEL, "KITTI test Fl 4.21"
    ),
}

# What each stage trained on, and the hashes of S and M. L is M with more iterations.
_SEA_RAFT_STAGES = {
    "tartan": ("TartanAir", "f7e26f21", "e684ed5f"),
    "chairs": ("+ Chairs", "6980249f", "1cb7b11e"),
    "things": ("+ Things", "a15c1713", "ac45dd7f"),
    "sintel": (_SINTEL, "bb63371a", "f8bb7e3f"),
    "kitti": (_KITTI, "3a96c1cc", "e51f7603"),
    "spring": ("+ Spring, after the Sintel stage", "4d13c106", "de7c13e2"),
}
_SEA_RAFT_SCORES = {
    "sea-raft-s-things": "Sintel train 1.27 / 3.74, KITTI train Fl 15.1",
    "sea-raft-m-things": "Sintel train 1.21 / 4.04, KITTI train Fl 14.2",
    "sea-raft-m-spring": "Spring test 0.36",
}
CHECKPOINTS |= {
    f"sea-raft-{size}-{stage}": Checkpoint(
        f"sea-raft-{size}",
        _PTLFLOW.format(f"sea_raft_{size}-{stage}-{hashes[number]}"),
        trained_on,
        _SEA_RAFT_SCORES.get(f"sea-raft-{size}-{stage}", ""),
        options={"half_size": stage == "spring"},
    )
    for number, size in enumerate("sm")
    for stage, (trained_on, *hashes) in _SEA_RAFT_STAGES.items()
}

_SPYNET: dict[str, Any] = {
    "trained_on": "Chairs, Sintel final",
    "licence": "Max Planck: non-commercial, no redistribution",
    "options": {"levels": None},
    "notice": "SPyNet's weights are under a Max Planck licence: for non-commercial research, "
    "education and art only, and not to be passed on. See https://github.com/anuragranj/spynet.",
}
_RESNET = "https://download.pytorch.org/models/{}.pth"
_IMAGENET = "ImageNet: encoders only, for training"
CHECKPOINTS |= {
    "spynet-basicsr": Checkpoint(
        "spynet",
        "https://github.com/JingyunLiang/VRT/releases/download/v0.0/spynet_sintel_final-3d2a1287.pth",
        **_SPYNET,
    ),
    "spynet-mmagic": Checkpoint(
        "spynet",
        "https://download.openmmlab.com/mmediting/restorers/basicvsr/spynet_20210409-c6c1bd09.pth",
        **_SPYNET,
    ),
    "resnet18-imagenet": Checkpoint("sea-raft-s", _RESNET.format("resnet18-f37072fd"), _IMAGENET),
    "resnet34-imagenet": Checkpoint("sea-raft-m", _RESNET.format("resnet34-b627a593"), _IMAGENET),
}
DEFAULT_CHECKPOINTS = {
    "sea-raft-s": "sea-raft-s-sintel",
    "sea-raft-m": "sea-raft-m-sintel",
    "sea-raft-l": "sea-raft-m-sintel",
    "dip": "dip-sintel",
    "spynet": "spynet-basicsr",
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
    if checkpoint.notice:
        print(checkpoint.notice, file=sys.stderr)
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
