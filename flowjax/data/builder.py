"""The TFDS builder for every data set that evaluation reads. Importing this needs TFDS."""

import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import FlowjaxError
from ..io import PathLike, as_path
from ..io.prefetch import prefetch
from .datasets import DATASETS, Dataset, NoPairsError, find_pairs, get_dataset
from .pairs import File, Pair, read_pair, read_truth
from .prepared import FORMAT_VERSION, MASK_KINDS, prepared_folder
from .tensorflow import import_from_extra

tfds = import_from_extra("tensorflow_datasets")

_ROLES = ("frame1", "frame2", "flow", *MASK_KINDS)


class _LocalInfo(tfds.core.DatasetInfo):  # type: ignore[name-defined]
    def initialize_from_bucket(self) -> None:
        """TFDS would ask Google's bucket about this data set, which is not there."""


class OpticalFlowPairs(tfds.core.GeneratorBasedBuilder):  # type: ignore[name-defined]
    """Frames and ground truth, as the bytes of their original files. One config per data set."""

    VERSION = tfds.core.Version(FORMAT_VERSION)
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in DATASETS)
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Download and unpack the data set from its own site."

    def _info(self) -> Any:
        file = tfds.features.Tensor(shape=(None,), dtype=np.uint8, encoding="bytes")
        return _LocalInfo(
            builder=self,
            features=tfds.features.FeaturesDict(
                {"name": tfds.features.Text(), **dict.fromkeys(_ROLES, file)}
            ),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,  # Records stay in the order of the metadata's list of pairs.
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, dict[str, Any]]]]:
        dataset, source = DATASETS[self.builder_config.name], os.fspath(dl_manager.manual_dir)
        splits = _find_splits(dataset, source)
        for split, pairs in splits.items():
            self.info.metadata[split] = [
                {
                    "name": pair.name,
                    "sequence": pair.sequence,
                    "files": {
                        role: os.path.relpath(str(f), source) for role, f in _files(pair).items()
                    },
                }
                for pair in pairs
            ]
        return {split: self._generate_examples(dataset, pairs) for split, pairs in splits.items()}

    def _generate_examples(
        self, dataset: Dataset, pairs: list[Pair]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        def record(pair: Pair) -> dict[str, Any]:
            # A damaged file should stop this, and not a training run days later.
            read_truth(pair, read_pair(pair)[0].shape, dataset.flow_scale)
            contents = dict.fromkeys(_ROLES, b"") | {
                r: f.read_bytes() for r, f in _files(pair).items()
            }
            return {
                "name": pair.name,
                **{r: np.frombuffer(c, np.uint8) for r, c in contents.items()},
            }

        yield from enumerate(prefetch(record, pairs, 16))


def _files(pair: Pair) -> dict[str, File]:
    files = {"frame1": pair.frame1, "frame2": pair.frame2, "flow": pair.flow, **pair.masks}
    return {role: file for role, file in files.items() if file and file.is_file()}


def _find_splits(dataset: Dataset, source: PathLike) -> dict[str, list[Pair]]:
    """The splits with ground truth that `source` has. TFDS reserves the name "all"."""
    splits = [split for split in dataset.splits if split not in ("all", "test")] or ["all"]
    found, errors = {}, []
    for split in splits:
        try:
            found["train" if split == "all" else split] = find_pairs(dataset, source, split)
        except NoPairsError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def prepare(name: str, source: PathLike, data_dir: PathLike) -> PathLike:
    """Copies a data set from its own folder into TFDS's format under `data_dir`."""
    dataset = get_dataset(name)
    folder = prepared_folder(data_dir, dataset.name)
    if as_path(folder).exists():
        raise FlowjaxError(f"{folder} exists. To prepare it again, delete it first.")
    if not as_path(source).is_dir():
        raise FlowjaxError(f"{source} is not a folder.")
    builder = OpticalFlowPairs(
        data_dir=as_path(data_dir), config=dataset.name, file_format="array_record"
    )
    config = tfds.download.DownloadConfig(manual_dir=as_path(source), try_download_gcs=False)
    with tempfile.TemporaryDirectory() as unused:
        builder.download_and_prepare(download_dir=unused, download_config=config)
    return folder
