"""The bytes of each flow format. On both sides of a codec, an invalid vector is NaN."""

import io
import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from ..errors import FlowjaxError
from .images import decode_image, encode_image
from .limits import check_pixels

Flow = Float[np.ndarray, "height width 2"]

_MAX_EXPANSION = 2**11  # Deflate reaches 1032 to 1.
KITTI_RANGE = (-512, 512 - 1 / 64)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[2] != 2 or min(shape) < 1:
        raise FlowjaxError(f"Expected flow as (height, width, 2), but the file declares {shape}.")
    check_pixels(*shape[:2])


def _body(content: bytes, start: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The values after a header, which must fill the rest of the file exactly."""
    expected = start + math.prod(shape) * dtype.itemsize
    if min(shape) < 1 or expected != len(content):
        raise FlowjaxError(
            f"The header declares {shape[0]}x{shape[1]} pixels, which take {expected:,} bytes, "
            f"but the file has {len(content):,}: it is truncated or damaged."
        )
    check_pixels(*shape[:2])
    return np.frombuffer(content, dtype, offset=start)


def _decode_flo(content: bytes) -> Flow:
    if len(content) < 12 or not content.startswith(b"PIEH"):
        raise FlowjaxError("Not a .flo file: the 12-byte header that starts with PIEH is missing.")
    width, height = struct.unpack_from("<ii", content, 4)
    flow = _body(content, 12, (height, width, 2), np.dtype("<f4")).reshape(height, width, 2)
    return np.where(abs(flow) > 1e9, np.float32("nan"), flow)


def _encode_flo(flow: Flow) -> bytes:
    header = struct.pack("<4sii", b"PIEH", flow.shape[1], flow.shape[0])
    return header + np.nan_to_num(flow, nan=1e10).astype("<f4").tobytes()


def _decode_kitti(content: bytes) -> Flow:
    image = decode_image(content, cv2.IMREAD_UNCHANGED)
    if image.dtype != np.uint16 or image.shape[2:] != (3,):
        raise FlowjaxError(
            f"KITTI flow has three 16-bit channels, but this PNG is {image.dtype} {image.shape}. "
            "A picture of flow does not hold the vectors."
        )
    flow = (image[..., [2, 1]].astype(np.float32) - 32768) / 64  # OpenCV's order is BGR.
    return np.where(image[..., :1] > 0, flow, np.float32("nan"))


def _encode_kitti(flow: Flow) -> bytes:
    valid = ~np.isnan(flow[..., :1])
    levels = np.rint(64 * np.nan_to_num(flow).astype(np.float64) + 32768)
    if beyond := ((levels < 0) | (levels > 65535)).any(axis=-1).sum():
        raise FlowjaxError(
            f"KITTI's PNG holds flow within ±512 px, but {beyond:,} vectors go beyond, up to "
            f"{np.nanmax(abs(flow)):.0f} px. Write a .flo file, or clip the flow first."
        )
    return encode_image(np.dstack([levels, valid]).astype(np.uint16), ".png")


def _decode_pfm(content: bytes) -> Flow:
    number = rb"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?"
    header = re.match(rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+(%b) *\r?\n" % number, content[:256])
    if header is None:
        raise FlowjaxError("Not a PFM file: the header (PF, width, height, scale) is missing.")
    if header[1] == b"f":
        raise FlowjaxError(
            "This PFM file has one channel, like disparity or depth. Flow has three."
        )
    shape = (int(header[3]), int(header[2]), 3)
    dtype = np.dtype("<f4" if float(header[4]) < 0 else ">f4")
    return _body(content, header.end(), shape, dtype).reshape(shape)[::-1, :, :2]


def _encode_pfm(flow: Flow) -> bytes:
    header = f"PF\n{flow.shape[1]} {flow.shape[0]}\n-1.0\n".encode()
    return header + np.pad(flow[::-1], [(0, 0), (0, 0), (0, 1)]).astype("<f4").tobytes()


def _decode_flo5(content: bytes) -> Flow:
    import h5py  # Slow to import, and only Spring needs it.

    try:
        with h5py.File(io.BytesIO(content)) as file:
            # HDF5 can link to other files on the reader's disk: take only what this one holds.
            flow = (
                file["flow"] if isinstance(file.get("flow", getlink=True), h5py.HardLink) else None
            )
            if not isinstance(flow, h5py.Dataset) or flow.external or flow.is_virtual:
                raise FlowjaxError("This HDF5 file holds no data set named 'flow'.")
            _check_shape(flow.shape or ())
            claimed = max(flow.size, math.prod(flow.chunks or ())) * flow.dtype.itemsize
            if claimed > _MAX_EXPANSION * len(content):
                raise FlowjaxError(f"The file is too short for the {claimed:,} bytes it declares.")
            return flow.astype(np.float32)[()]
    except FlowjaxError:
        raise
    except Exception as error:  # HDF5's errors arrive as many unrelated types.
        raise FlowjaxError(f"Not a whole .flo5 (HDF5) file: {error}") from None


def _encode_flo5(flow: Flow) -> bytes:
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.create_dataset("flow", data=flow, compression="gzip", compression_opts=5)
    return buffer.getvalue()


def decode_npy(content: bytes) -> np.ndarray:
    """Like `np.load` for a map of numbers, but never allocates more than the file holds."""
    stream, npy = io.BytesIO(content), np.lib.format
    try:
        first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except Exception as error:  # The header is a Python literal, and fails in as many ways.
        raise FlowjaxError(f"Not a .npy file: {error}") from None
    if dtype.kind not in "biuf" or len(shape) < 2:
        raise FlowjaxError(f"Expected a map of numbers, but the file holds {dtype} {shape}.")
    values = _body(content, stream.tell(), shape, dtype)
    return values.reshape(shape, order="F" if fortran_order else "C")


def _decode_npy_flow(content: bytes) -> Flow:
    flow = decode_npy(content)
    _check_shape(flow.shape)
    return flow


def _encode_npy(flow: Flow) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, flow)
    return buffer.getvalue()


class Codec(NamedTuple):
    decode: Callable[[bytes], Flow]
    encode: Callable[[Flow], bytes]


FLOW_FORMATS = {
    ".flo": Codec(_decode_flo, _encode_flo),
    ".png": Codec(_decode_kitti, _encode_kitti),
    ".pfm": Codec(_decode_pfm, _encode_pfm),
    ".flo5": Codec(_decode_flo5, _encode_flo5),
    ".npy": Codec(_decode_npy_flow, _encode_npy),
}
