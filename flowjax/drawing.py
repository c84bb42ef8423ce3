"""Pictures of flow and of its error, with arrows and legends."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from .metrics import endpoint_error, flow_length
from .visualize import check_max_flow, default_max_flow, flow_to_color

Flow = Float[np.ndarray, "height width 2"]
Mask = Bool[np.ndarray, "height width"]
Picture = UInt8[np.ndarray, "_height _width 3"]

_KEY = 64  # The height of a legend's colours, in pixels.


def draw_flow(
    flow: Flow, valid: Mask, *, max_flow: float | None, arrows: bool, legend: bool
) -> Picture:
    scale = default_max_flow(flow_length(flow) * valid) if max_flow is None else max_flow
    picture = flow_to_color(flow, valid, max_flow=scale)
    if arrows:
        _add_arrows(picture, flow, valid, (40, 40, 40))
    if not legend:
        return picture
    vectors = np.dstack(np.meshgrid(*[np.linspace(-1, 1, _KEY)] * 2))
    wheel = flow_to_color(vectors * (flow_length(vectors) <= 1)[..., None], max_flow=1)
    return _add_legend(picture, wheel, f"rim: {scale:.3g} px")


def draw_error(
    flow: Flow, truth: Flow, valid: Mask, *, max_flow: float | None, arrows: bool, legend: bool
) -> Picture:
    """From dark blue for no error to yellow for `max_flow` or more. Invalid pixels are black."""
    check_max_flow(max_flow)
    scale = max_flow or 10
    picture = _heat(endpoint_error(flow, truth) / scale) * valid[..., None]
    if arrows:
        _add_arrows(picture, flow - truth, valid, (255, 255, 255))
    bar = _heat(np.tile(np.linspace(0, 1, 2 * _KEY), (_KEY // 3, 1)))
    return _add_legend(picture, bar, f"error: 0 to {scale:.3g} px") if legend else picture


def _heat(values: Float[np.ndarray, "height width"]) -> Picture:
    levels = np.rint(255 * values.clip(0, 1)).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_PLASMA), cv2.COLOR_BGR2RGB)


def _add_arrows(picture: Picture, vectors: Flow, valid: Mask, colour: tuple[int, ...]) -> None:
    """At their true length, or shortened alike so that the longest spans two steps of the grid."""
    step = max(12, max(valid.shape) // 40)
    grid = np.s_[step // 2 :: step, step // 2 :: step]
    starts = np.argwhere(valid[grid])[:, ::-1] * step + step // 2
    chosen = vectors[grid][valid[grid]]
    ends = starts + chosen * (2 * step / flow_length(chosen).max(initial=2 * step))
    for start, end in zip(starts.tolist(), np.rint(ends).astype(int).tolist(), strict=True):
        cv2.arrowedLine(picture, start, end, colour, 1 + step // 40, cv2.LINE_AA, tipLength=0.25)


def _add_legend(picture: Picture, key: Picture, label: str) -> Picture:
    """Below the picture, so that it hides nothing."""
    (rows, columns, _), margin, font = key.shape, 8, (cv2.FONT_HERSHEY_SIMPLEX, 0.5)
    needed = columns + cv2.getTextSize(label, *font, 1)[0][0] + 3 * margin
    room = [(0, rows + 2 * margin), (0, max(0, needed - picture.shape[1])), (0, 0)]
    page, top = np.pad(picture, room, constant_values=255), len(picture) + margin
    page[top : top + rows, margin : margin + columns] = key
    origin = columns + 2 * margin, top + rows // 2 + 5
    return cv2.putText(page, label, origin, *font, (0, 0, 0), 1, cv2.LINE_AA)
