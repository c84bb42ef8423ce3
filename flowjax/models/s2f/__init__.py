"""S2F-IF: Yang and Soatto, "S2F: Slow-To-Fast Interpolator Flow", CVPR 2017. It has no weights.

Every stage is a function of one pair: `vmap` over a batch. `interpolate`, `refine` and
`remove_specks` take frames and flow as the rest of flowjax does; the others take channels-first
planes.
"""

from .census import census, census_cost
from .consistency import accept, round_trip
from .growth import explained_cells, grow_matched
from .images import to_lab
from .interpolation import interpolate
from .masking import mask_matched
from .matching import match_both_ways
from .model import S2F
from .rounds import Round, slow_to_fast
from .search import search_everywhere
from .settings import PRESETS, Settings
from .specks import remove_specks
from .superpixels import superpixels
from .variational import refine

__all__ = [
    "PRESETS",
    "S2F",
    "Round",
    "Settings",
    "accept",
    "census",
    "census_cost",
    "explained_cells",
    "grow_matched",
    "interpolate",
    "mask_matched",
    "match_both_ways",
    "refine",
    "remove_specks",
    "round_trip",
    "search_everywhere",
    "slow_to_fast",
    "superpixels",
    "to_lab",
]
