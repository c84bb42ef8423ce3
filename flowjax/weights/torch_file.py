"""Reads tensors from `torch.save` files, zip and legacy, without PyTorch and without running code.

Such a file is a pickle, which may name any function to call. Here no name is ever imported: those
that describe tensors map to records, and all others to a placeholder that does nothing.
"""

import collections
import io
import pickle
import pickletools
import zipfile
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..errors import FlowjaxError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": jnp.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}
_WRAPPER_KEYS = ("state_dict", "model", "model_state_dict", "params")


@dataclass(frozen=True)
class _Tensor:
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Placeholder:
    """Stands in for what training scripts save beside their weights: options, optimisers, enums."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    __setstate__ = __setitem__ = __call__ = append = extend = add = __init__


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, dtypes: dict[str, np.dtype]) -> None:
        super().__init__(io.BytesIO(content), encoding="latin1")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        # Functions and classes are made anew each time, since a pickle can set their attributes.
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch" and name in _STORAGE_TYPES:
            return name
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *arguments: _Tensor(*arguments[:4])
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        return type("Placeholder", (_Placeholder,), {})

    def persistent_load(self, storage: tuple[str, str, str]) -> str:
        _, storage_type, key = storage[:3]
        self._dtypes[key] = np.dtype(_STORAGE_TYPES[storage_type])
        return key


def _unpickle(stream: io.BytesIO, dtypes: dict[str, np.dtype]) -> Any:
    """Reads one pickle, and notes the type of each storage that it mentions."""
    start = stream.tell()
    # Scanning first finds the end, and false lengths before the unpickler would allocate them.
    for count, (operation, argument, _) in enumerate(pickletools.genops(stream)):
        if operation.name.endswith("PUT") and isinstance(argument, int) and argument > count + 1:
            raise pickle.UnpicklingError("a memo index is out of range")
    return _Unpickler(bytes(stream.getbuffer()[start : stream.tell()]), dtypes).load()


def _read_zip(content: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    dtypes: dict[str, np.dtype] = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        indices = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if len(indices) != 1:
            raise FlowjaxError("This zip archive is not a checkpoint. If it holds some, unpack it.")
        if sum(entry.file_size for entry in archive.infolist()) > 4 * len(content):
            raise FlowjaxError("This archive unpacks to far more than a checkpoint of its size.")
        folder = indices[0].removesuffix("data.pkl")
        saved = _unpickle(io.BytesIO(archive.read(indices[0])), dtypes)
        order = f"{folder}byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise FlowjaxError(
                "This checkpoint is big-endian. Save it again on an x86 or Arm host."
            )
        return saved, {
            k: np.frombuffer(archive.read(f"{folder}data/{k}"), t) for k, t in dtypes.items()
        }


def _read_legacy(content: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Five pickles (magic, version, platform, object, storage keys), then the counted storages."""
    dtypes: dict[str, np.dtype] = {}
    stream = io.BytesIO(content)
    if _unpickle(stream, dtypes) != _LEGACY_MAGIC:
        raise pickle.UnpicklingError("the magic number is missing")
    _, _, saved, keys = (_unpickle(stream, dtypes) for _ in range(4))
    storages, position = {}, stream.tell()
    for key in keys:
        count = int.from_bytes(content[position : position + 8], "little")
        storages[key] = np.frombuffer(content, dtypes[key], count, position + 8)
        position += 8 + storages[key].nbytes
    return saved, storages


def _view(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    """NumPy checks that the view stays inside the storage. Nothing is copied."""
    size = storage.itemsize
    strides = [size * int(stride) for stride in tensor.strides]
    return np.ndarray(tensor.shape, storage.dtype, storage, size * int(tensor.offset), strides)


def read_torch_tensors(content: bytes) -> dict[str, np.ndarray]:
    """The state dict of a checkpoint, whether it was saved bare or inside a training state."""
    try:
        saved, storages = (_read_zip if content.startswith(b"PK") else _read_legacy)(content)
        if isinstance(saved, dict):
            saved = next((saved[k] for k in _WRAPPER_KEYS if isinstance(saved.get(k), dict)), saved)
        entries = saved.items() if isinstance(saved, dict) else ()
        tensors = {str(k): _view(v, storages[v.storage]) for k, v in entries if type(v) is _Tensor}
    except FlowjaxError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise FlowjaxError(
            f"Cannot read weights: the file is truncated, damaged or of another kind ({error})."
        ) from None
    if not tensors:
        raise FlowjaxError(
            "The file holds no state dict. Save `model.state_dict()`, not the model."
        )
    return tensors
