"""Large frames out of small real ones."""

from collections.abc import Sequence

import cv2
import numpy as np


def enlarged(frame: np.ndarray, size: Sequence[int]) -> np.ndarray:
    return cv2.resize(frame, (size[1], size[0]), interpolation=cv2.INTER_CUBIC)


def enlarged_flow(flow: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """From the nearest pixel, so that motion boundaries stay sharp."""
    nearest = cv2.resize(flow, (size[1], size[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    return nearest * np.float32([size[1] / flow.shape[1], size[0] / flow.shape[0]])
