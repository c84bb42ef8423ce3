"""The tf.data pipeline. It maps positions to samples, so its only state is the step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import FlowjaxError
from ..io import PathLike
from .datasets import find_pairs, get_dataset
from .geometry import Sample, apply_view, draw_view, erase
from .pairs import read_pair, read_truth
from .sampling import Sampler
from .tensorflow import import_from_extra


@dataclass(frozen=True)
class DataSource:
    """One data set of a mixture.

    Attributes:
        weight: its share of the samples, relative to the others', whatever its size.
        split: by default "train", or "all" for a user's own pairs.
        scale: the range of log2 of the zoom.
        flip: mirror half of the samples, and turn a tenth of the dense ones upside down.
        erase: the chance of covering boxes in frame 2.
        stretch: scale the axes apart, in most samples with dense ground truth.
        rotate: by up to this many degrees either way.
        pad: fill a crop that is larger than the sample with black, instead of enlarging it.
        sparse: treat the ground truth as scattered points. By default, as the data set is.
    """

    dataset: str
    weight: float = 1.0
    split: str | None = None
    scale: tuple[float, float] = (-0.2, 0.5)
    flip: bool = True
    erase: float = 0.5
    stretch: bool = True
    rotate: float = 0.0
    pad: bool = False
    sparse: bool | None = None

    def __post_init__(self) -> None:
        get_dataset(self.dataset)
        if not (self.weight > 0 and -4 <= self.scale[0] <= self.scale[1] <= 4):
            raise FlowjaxError(f"weight must be above 0, and scale a range within ±4: {self}.")
        if not 0 <= self.rotate <= 180:
            raise FlowjaxError(f"rotate must be from 0 to 180 degrees, but is {self.rotate}.")


class SampleStream:
    """The augmented sample at each position of an endless, seeded mixture."""

    def __init__(
        self, sources: Sequence[DataSource], data_dir: PathLike, crop: tuple[int, int], seed: int
    ) -> None:
        self._sources, self._crop, self._seed = sources, crop, seed
        self._datasets = [get_dataset(source.dataset) for source in sources]
        self._pairs = [
            find_pairs(dataset, data_dir, source.split or dataset.training_split)
            for source, dataset in zip(sources, self._datasets, strict=True)
        ]
        self.sizes = [len(pairs) for pairs in self._pairs]
        self._sampler = Sampler(self.sizes, [source.weight for source in sources], seed)

    def __getitem__(self, position: int) -> tuple[Sample, bool]:
        """The sample, and whether its ground truth is sparse."""
        number, index = self._sampler[position]
        source, dataset = self._sources[number], self._datasets[number]
        pair = self._pairs[number][index]
        frame1, frame2 = (
            frame if frame.dtype == np.uint8 else cv2.convertScaleAbs(frame, alpha=1 / 257)
            for frame in read_pair(pair)
        )
        flow, valid = read_truth(pair, frame1.shape, dataset.flow_scale)
        # Spring's four vectors per pixel are in the frames' pixels already, so they are not halved.
        cells = np.s_[:: dataset.flow_scale, :: dataset.flow_scale]
        flow, valid = np.ascontiguousarray(flow[cells]), valid[cells]
        sparse = dataset.sparse if source.sparse is None else source.sparse
        sparse = bool(valid.mean() < 0.9) if sparse is None else sparse

        rng = np.random.default_rng([self._seed, 1, position])
        if rng.random() < source.erase:
            frame2 = erase(rng, frame2)
        view = draw_view(
            rng,
            frame1.shape,
            self._crop,
            log2_scale=source.scale,
            flip=source.flip,
            sparse=sparse,
            stretch=source.stretch,
            rotate=source.rotate,
            pad=source.pad,
        )
        sample = Sample(frame1, frame2, flow, valid)
        return apply_view(sample, view, self._crop, sparse=sparse), sparse


def host_batches(
    stream: SampleStream, batch_size: int, share: range, first_step: int
) -> Iterator[dict[str, np.ndarray]]:
    """The rows in `share` of each global batch, from `first_step` on. No other row is read."""
    tf = import_from_extra("tensorflow")
    failures: dict[int, Exception] = {}

    def load(count: np.ndarray) -> tuple[np.ndarray, ...]:
        step, row = divmod(int(count), len(share))
        try:
            sample, sparse = stream[(first_step + step) * batch_size + share[row]]
        except (FlowjaxError, OSError) as error:
            # Raised through TensorFlow, it would lose its type and be buried in a stack trace.
            failures[int(count)] = error
            return tuple(np.zeros((), t.as_numpy_dtype) for t in types)
        return *sample, np.array(sparse)

    names = "frames1", "frames2", "flow", "valid", "sparse"
    types = tf.uint8, tf.uint8, tf.float32, tf.bool, tf.bool
    samples = (
        tf.data.Dataset.counter()
        .map(
            lambda count: tf.numpy_function(load, [count], types, stateful=False), tf.data.AUTOTUNE
        )
        .prefetch(2 * len(share))
    )
    rows = []
    for count, row in enumerate(samples.as_numpy_iterator()):
        if count in failures:
            raise failures[count]
        rows.append(row)
        if len(rows) == len(share):
            yield dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))
            rows.clear()
