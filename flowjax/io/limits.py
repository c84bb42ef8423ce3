"""The largest inputs. Without limits, a small compressed file could claim any amount of memory."""

from ..errors import FlowjaxError

MAX_PIXELS = 2**27  # Four times 8K.
MAX_FILE_BYTES = 2**32  # For files that are read whole: images, flow and weights.


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise FlowjaxError(f"{height}x{width} is over the limit of {MAX_PIXELS:,} pixels.")
