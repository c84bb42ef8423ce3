"""Which pair stands at each position of the training stream: a function of the seed alone."""

import functools
from collections.abc import Sequence

import numpy as np

_PERIOD = 10_000  # Shares are honoured to one part in this many.


class Sampler:
    """Mixes data sets by weight, whatever their sizes. Each is reshuffled whenever it runs out."""

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int) -> None:
        self._sizes = sizes
        self._counts = [max(1, round(_PERIOD * weight / sum(weights))) for weight in weights]
        # Each data set's turns are spread evenly over a period, so that every batch is a fair mix.
        turns = (
            (source, turn) for source, count in enumerate(self._counts) for turn in range(count)
        )
        self._turns = sorted(turns, key=lambda t: (t[1] + 0.5) / self._counts[t[0]])

        @functools.lru_cache(maxsize=4 * len(sizes))
        def order(source: int, epoch: int) -> np.ndarray:
            return np.random.default_rng([seed, 0, source, epoch]).permutation(sizes[source])

        self._order = order

    def __getitem__(self, position: int) -> tuple[int, int]:
        """The data set, and the pair within it."""
        period, slot = divmod(position, len(self._turns))
        source, turn = self._turns[slot]
        epoch, place = divmod(period * self._counts[source] + turn, self._sizes[source])
        return source, int(self._order(source, epoch)[place])
