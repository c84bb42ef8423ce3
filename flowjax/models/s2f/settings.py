"""What S2F-IF leaves to choose."""

from flax import struct


class Settings(struct.PyTreeNode):
    """Costs are shares of census bits, and lengths are in pixels.

    Attributes:
        radius, growth: the first round's patch radius, and its factor from round to round.
        max_residual: the highest cost of a match.
        max_round_trip: how far from its start the backward match may end.
        min_support: how many of the 25 matches around a match must move like it, at first.
        min_distinction: a match with less support stands if all its rivals cost this many times as
            much. That keeps small objects.
        refinements: linearisations of the variational energy. 0 switches it off.
    """

    radius: float = 5.0
    growth: float = 1.4
    max_residual: float = 0.35
    max_round_trip: float = 1.5
    min_support: float = 12
    min_distinction: float = 2.0
    refinements: int = 5


PRESETS = {
    "default": Settings(),
    "sintel": Settings(min_support=10),
    "kitti": Settings(min_distinction=1e3, refinements=10),
    "small-motion": Settings(min_distinction=1e3, growth=1.2),
}
