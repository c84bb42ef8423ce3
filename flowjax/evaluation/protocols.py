"""Each benchmark's metrics, averaging and model settings."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from .. import metrics, ops
from ..data.pairs import Mask
from .comparison import Comparison, Map

Region = Callable[[Comparison], Mask | None]


class Tally(NamedTuple):
    """One metric's sum over one pair."""

    total: float
    pixels: int

    @property
    def mean(self) -> float | None:
        return self.total / self.pixels if self.pixels else None


@dataclass(frozen=True)
class Metric:
    """The mean of a per-pixel `value` over the valid pixels of a `region`.

    "pooled" is one mean over all pixels of the data set; "per image" is the mean of images' means.
    """

    value: Callable[[Comparison], Map | Mask]
    region: Region = lambda comparison: comparison.valid
    averaging: Literal["pooled", "per image"] = "pooled"
    scale: float = 1

    def tally(self, comparison: Comparison) -> Tally | None:
        """None if the pair lacks the mask that defines the region."""
        region = self.region(comparison)
        if region is None:
            return None
        values = self.value(comparison)[region & comparison.valid]
        return Tally(self.scale * float(values.sum()), values.size)

    def average(self, tallies: Iterable[Tally | None]) -> float | None:
        """None for an empty region. Exact sums make the order of the pairs irrelevant."""
        filled = [tally for tally in tallies if tally and tally.pixels]
        if self.averaging == "per image":
            filled = [Tally(total / pixels, 1) for total, pixels in filled]
        return Tally(math.fsum(t.total for t in filled), sum(t.pixels for t in filled)).mean


@dataclass(frozen=True)
class Protocol:
    """How one benchmark is run and scored.

    Attributes:
        iterations: the count behind RAFT's published scores. None leaves the model's own.
        max_true_flow: ground truth with a component this large counts as invalid.
    """

    metrics: Mapping[str, Metric]
    iterations: int | None = None
    padding: ops.PaddingMode = "centred"
    max_true_flow: float | None = None


def _outside(region: Region) -> Region:
    return lambda comparison: None if (mask := region(comparison)) is None else ~mask


def _between(quantity: Callable[[Comparison], Map | None], low: float, high: float) -> Region:
    return lambda c: None if (value := quantity(c)) is None else (value >= low) & (value < high)


def _within(pixels: float) -> Metric:
    return Metric(lambda c: c.error < pixels)


def _percent_over(pixels: float) -> Metric:
    return Metric(lambda c: c.error > pixels, scale=100)


def _per_image(metric: Metric) -> Metric:
    return replace(metric, averaging="per image")


def _visible(comparison: Comparison) -> Mask | None:
    return comparison.visible


def _foreground(comparison: Comparison) -> Mask | None:
    return comparison.foreground


_EPE = Metric(lambda c: c.error)
_FL = Metric(lambda c: c.outlier, scale=100)
_SPEEDS = {
    name: _between(lambda c: c.speed, low, high)
    for name, low, high in (("s0_10", 0, 10), ("s10_40", 10, 40), ("s40_plus", 40, np.inf))
}
_DENSE = {"epe": _EPE, "fl_all": _FL} | {f"within_{n}px": _within(n) for n in (1, 3, 5)}
_OCCLUSION = {
    "epe_matched": replace(_EPE, region=_visible),
    "epe_unmatched": replace(_EPE, region=_outside(_visible)),
}
_BY_SPEED = {f"epe_{name}": replace(_EPE, region=region) for name, region in _SPEEDS.items()}
# Sintel's own boundary maps are not public, so these measure from the occlusion masks.
_BY_DISTANCE = {
    f"epe_d{low}_{high}_approx": replace(
        _EPE, region=_between(lambda c: c.occlusion_distance, low, high)
    )
    for low, high in ((0, 10), (10, 60), (60, 140))
}
_SPARSE = {"epe": _per_image(_EPE), "fl_all": _FL}

_SINTEL = Protocol(_DENSE | _OCCLUSION | _BY_SPEED | _BY_DISTANCE, iterations=32)
_SYNTHETIC = Protocol(_DENSE, max_true_flow=1000)
_KITTI_2012 = _SPARSE | {
    "out_noc": _per_image(replace(_percent_over(3), region=_visible)),
    "out_all": _per_image(_percent_over(3)),
    "avg_noc": _per_image(replace(_EPE, region=_visible)),
    "avg_all": _per_image(_EPE),
}
_KITTI_2015 = _SPARSE | {
    "fl_bg": replace(_FL, region=_outside(_foreground)),
    "fl_fg": replace(_FL, region=_foreground),
    "fl_noc": replace(_FL, region=_visible),
}
_SPRING = {
    "epe": _EPE,
    "fl_all": _FL,
    "over_1px": _percent_over(1),
    "wauc": Metric(lambda c: metrics.weighted_auc(c.error), scale=100),
    **_BY_SPEED,
    **{f"over_1px_{name}": replace(_percent_over(1), region=r) for name, r in _SPEEDS.items()},
}
_MIDDLEBURY = _SPARSE | {"aae": _per_image(Metric(lambda c: c.angle))}

PROTOCOLS = {
    "sintel-clean": _SINTEL,
    "sintel-final": _SINTEL,
    "kitti-2012": Protocol(_KITTI_2012, iterations=24, padding="bottom"),
    "kitti-2015": Protocol(_KITTI_2015, iterations=24, padding="bottom"),
    "chairs": Protocol(_DENSE, iterations=24),
    "things-clean": _SYNTHETIC,
    "things-final": _SYNTHETIC,
    "things-subset": replace(_SYNTHETIC, metrics=_DENSE | _OCCLUSION),
    "hd1k": Protocol(_SPARSE),
    "middlebury": Protocol(_MIDDLEBURY),
    "spring": Protocol(_SPRING),
    "autoflow": _SYNTHETIC,
    "tartanair": _SYNTHETIC,
    "pairs": Protocol(_DENSE | _BY_SPEED),
}
