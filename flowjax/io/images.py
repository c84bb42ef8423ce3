"""Images, through OpenCV. It gets bytes, since it cannot open every file name on Windows."""

import re
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt
from PIL import Image

from ..errors import FlowjaxError, about, unknown_name
from .files import PathLike, read_whole, write_whole
from .limits import MAX_PIXELS, check_pixels

Frame = UInt[np.ndarray, "height width 3"]

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".pgm", ".bmp", ".tif", ".tiff", ".webp")
_PPM_HEADER = re.compile(rb"P[2356](?:(?:\s|#[^\n]*\n)+(\d+)){3}")


def _check_size(content: bytes) -> None:
    """OpenCV cannot read a header alone."""
    try:
        width, height = Image.open(BytesIO(content)).size
    except Image.DecompressionBombError:
        raise FlowjaxError(f"The image is over the limit of {MAX_PIXELS:,} pixels.") from None
    except Exception:  # The decoder reports damage, and has a limit of its own.
        return
    check_pixels(height, width)


def decode_image(content: bytes, flags: int) -> np.ndarray:
    """`cv2.imdecode`, with an error instead of None."""
    _check_size(content)
    cut_png = content.startswith(b"\x89PNG") and content.rfind(b"IEND") < 0  # libpng would print.
    try:
        image = None if cut_png else cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        cause = "is truncated, damaged or of another kind" if content else "is empty"
        raise FlowjaxError(f"Cannot read an image: the file {cause}.")
    return image


def encode_image(image: Frame, suffix: str) -> bytes:
    """An RGB image in the format that `suffix` names."""
    if suffix.lower() not in IMAGE_SUFFIXES:
        raise unknown_name("image format", suffix, IMAGE_SUFFIXES)
    encoded, content = cv2.imencode(suffix.lower(), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise FlowjaxError(f"A {suffix} file cannot hold this image.")
    return content.tobytes()


def decode_frame(content: bytes) -> Frame:
    image = decode_image(content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    # A PPM names its own white, such as a camera's 4095. OpenCV scales to it in 8-bit text only.
    header = _PPM_HEADER.match(content[:4096])
    if header and content[:2] in (b"P2", b"P3") and image.dtype == np.uint8:
        header = None
    if header and (white := int(header[1])) != (full := np.iinfo(image.dtype).max):
        image = np.rint(image.clip(0, white) * (full / white)).astype(image.dtype)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def read_image(path: PathLike) -> Frame:
    """An upright RGB frame: uint16 from a 16-bit file, otherwise uint8. Alpha is dropped."""
    with about(path):
        return decode_frame(read_whole(path))


def write_image(path: PathLike, image: Frame) -> None:
    """Writes an 8-bit RGB image, in the format that the extension names."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise FlowjaxError(f"Expected uint8 (height, width, 3), got {image.dtype} {image.shape}.")
    write_whole(path, encode_image(image, Path(path).suffix))
