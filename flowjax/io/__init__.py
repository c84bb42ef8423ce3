"""Flow files, images and video."""

from .clips import read_frames
from .files import PathLike, append, as_path, read_whole, write_whole
from .flow import decode_flow, encode_flow, read_flow, write_flow
from .flow_formats import FLOW_FORMATS
from .images import IMAGE_SUFFIXES, decode_frame, encode_image, read_image, write_image

__all__ = [
    "FLOW_FORMATS",
    "IMAGE_SUFFIXES",
    "PathLike",
    "append",
    "as_path",
    "decode_flow",
    "decode_frame",
    "encode_flow",
    "encode_image",
    "read_flow",
    "read_frames",
    "read_image",
    "read_whole",
    "write_flow",
    "write_image",
    "write_whole",
]
