"""Data sets by name, and finding their pairs in a folder."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..errors import FlowjaxError, unknown_name
from ..io import PathLike, as_path
from . import layouts
from .pairs import Pair
from .prepared import prepared_folder, read_prepared_pairs

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A data set's layout and facts.

    Attributes:
        splits: the pairs in a whole download of each, where known. The first is evaluated by
            default. One named "test" has no public ground truth.
        example: the files of one pair, for error messages.
        flow_scale: true vectors per pixel along each axis.
        sparse: whether its ground truth is scattered points. None decides for each pair.
    """

    name: str
    layout: Callable[[Path, str], Iterable[Pair]]
    splits: Mapping[str, int | None]
    example: str
    flow_scale: int = 1
    sparse: bool | None = False

    @property
    def default_split(self) -> str:
        return next(iter(self.splits))

    @property
    def training_split(self) -> str:
        return "train" if "train" in self.splits else self.default_split


class NoPairsError(FlowjaxError):
    """The folder does not hold the split."""


_RENDERINGS = ("clean", "final")
_DATASETS = [
    *(
        Dataset(
            f"sintel-{rendering}",
            partial(layouts.sintel, rendering=rendering),
            {"train": 1041, "test": 552},
            f"{{training,test}}/{rendering}/SCENE/frame_0001.png, "
            "training/flow/SCENE/frame_0001.flo",
        )
        for rendering in _RENDERINGS
    ),
    Dataset(
        "kitti-2012",
        partial(layouts.kitti, cameras=("colored_0", "image_0")),
        {"train": 194, "test": 195},
        "{training,testing}/{colored_0,image_0}/000000_10.png, training/flow_occ/000000_10.png",
        sparse=True,
    ),
    Dataset(
        "kitti-2015",
        partial(layouts.kitti, cameras=("image_2",)),
        {"train": 200, "test": 200},
        "{training,testing}/image_2/000000_10.png, training/flow_occ/000000_10.png",
        sparse=True,
    ),
    Dataset(
        "chairs",
        layouts.chairs,
        {"val": 640, "train": 22232, "all": 22872},
        "data/00001_img1.ppm, data/00001_flow.flo, FlyingChairs_train_val.txt",
    ),
    *(
        Dataset(
            f"things-{rendering}",
            partial(layouts.things, rendering=rendering),
            {"val": 7866, "train": 40302},
            f"frames_{rendering}pass/{{TRAIN,TEST}}/A/0000/left/0006.png, "
            "optical_flow/{TRAIN,TEST}/A/0000/into_future/left/OpticalFlowIntoFuture_0006_L.pfm",
        )
        for rendering in _RENDERINGS
    ),
    Dataset(
        "things-subset",
        layouts.things_subset,
        {"val": None, "train": None},
        "{train,val}/image_clean/left/0000000.png, {train,val}/flow/left/into_future/0000000.flo",
    ),
    Dataset(
        "hd1k",
        layouts.hd1k,
        {"train": 1047},
        "hd1k_input/image_2/000000_0010.png, hd1k_flow_gt/flow_occ/000000_0010.png",
        sparse=True,
    ),
    Dataset(
        "middlebury",
        layouts.middlebury,
        {"train": 8, "test": None},
        "{other,eval}-data/SCENE/frame10.png, other-gt-flow/SCENE/flow10.flo",
    ),
    Dataset(
        "spring",
        layouts.spring,
        {"train": 19852, "test": 3960},
        "{train,test}/0001/frame_left/frame_left_0001.png, "
        "train/0001/flow_FW_left/flow_FW_left_0001.flo5",
        flow_scale=2,
    ),
    Dataset(
        "autoflow",
        layouts.autoflow,
        {"train": 40000},
        "static_40k_png_1_of_4/table_0_batch_0/{im0.png,im1.png,forward.flo}",
    ),
    Dataset(
        "tartanair",
        layouts.tartanair,
        {"train": None},
        "ENVIRONMENT/Easy/P000/{image_left/000000_left.png,flow/000000_000001_flow.npy}",
    ),
    Dataset(
        "pairs",
        layouts.own_pairs,
        {"all": None},
        "NAME_img1.png, NAME_img2.png, NAME_flow.flo",
        sparse=None,
    ),
]
DATASETS = {dataset.name: dataset for dataset in _DATASETS}


def get_dataset(name: str) -> Dataset:
    """Letter case and hyphens do not matter: "KITTI2015" is "kitti-2015"."""
    for dataset in _DATASETS:
        if dataset.name.replace("-", "") == name.lower().replace("-", "").replace("_", ""):
            return dataset
    raise unknown_name("data set", name, DATASETS)


def find_pairs(dataset: Dataset, data_dir: PathLike, split: str) -> list[Pair]:
    """The complete pairs in `data_dir`: the data set's folder, the one above, or a TFDS one."""
    if split not in dataset.splits:
        raise unknown_name(f"split of {dataset.name}", split, dataset.splits)
    folder, prepared = as_path(data_dir), prepared_folder(data_dir, dataset.name)
    if as_path(prepared).exists():
        pairs = read_prepared_pairs(prepared, split)
    elif not isinstance(folder, Path):
        raise FlowjaxError(f"{prepared} does not exist. Write it with `flowjax prepare`.")
    elif not folder.is_dir():
        raise FlowjaxError(f"{folder} is not a folder. Expected {dataset.name}: {dataset.example}.")
    else:
        pairs = _search(dataset, folder, split)
    if (expected := dataset.splits[split]) not in (None, len(pairs)):
        _log.warning(f"{dataset.name} ({split}): found {len(pairs)} of {expected} pairs.")
    return pairs


def _search(dataset: Dataset, folder: Path, split: str) -> list[Pair]:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    pairs = _complete_pairs(dataset, folder, split)
    if not pairs:
        below = {
            root: found for root in entries if (found := _complete_pairs(dataset, root, split))
        }
        if len(below) > 1:
            raise FlowjaxError(f"{' and '.join(map(str, below))} hold {dataset.name}: name one.")
        pairs = next(iter(below.values()), [])
    if not pairs:
        names = [entry.name + "/" * entry.is_dir() for entry in entries[:12]]
        raise NoPairsError(
            f"No complete pair of {dataset.name} ({split}) in {folder}.\n"
            f"  Expected files like: {dataset.example}\n"
            f"  Found: {', '.join(names) or 'nothing'}{', ...' * (len(entries) > 12)}"
        )
    return pairs


def _complete_pairs(dataset: Dataset, root: Path, split: str) -> list[Pair]:
    pairs = (pair for pair in dataset.layout(root, split) if pair.frame2.is_file())
    if split == "test":
        return [dataclasses.replace(pair, flow=None, masks={}) for pair in pairs]
    return [pair for pair in pairs if pair.flow and pair.flow.is_file()]
