"""Our own weights, which ship in the package. docs/bundled-weights.md describes them."""

from pathlib import Path

# A name, and the model that it is for.
BUNDLED = {"region-raft-small-synthetic": "region-raft-small"}


def read_bundled(name: str) -> bytes:
    return Path(__file__).with_name(f"{name}.safetensors").read_bytes()
