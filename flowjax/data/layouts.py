"""Where each data set keeps its files.

A layout lists first frames, and derives the other names from them. It may yield pairs whose files
do not exist, such as one after a scene's last frame: `find_pairs` leaves those out.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import FlowjaxError
from ..io import FLOW_FORMATS, IMAGE_SUFFIXES
from .pairs import Pair


def _files(folder: Path, pattern: str, *, backwards: bool = False) -> list[Path]:
    """Sorted matches, where # is a digit."""
    return sorted(folder.glob(pattern.replace("#", "[0-9]")), reverse=backwards)


def _step(path: Path, step: int) -> Path:
    """The file whose last number is `step` more."""
    stem = re.sub(r"\d+(?=\D*$)", lambda n: str(int(n[0]) + step).zfill(len(n[0])), path.stem)
    return path.with_stem(stem)


def sintel(root: Path, split: str, rendering: str) -> Iterator[Pair]:
    base = root / ("test" if split == "test" else "training")
    for frame in _files(base / rendering, "*/frame_####.png"):
        name = f"{frame.parent.name}/{frame.stem}"
        masks = {"occluded": base / "occlusions" / f"{name}.png"}
        yield Pair(name, frame, _step(frame, 1), base / "flow" / f"{name}.flo", masks=masks)


def kitti(root: Path, split: str, cameras: tuple[str, ...]) -> Iterator[Pair]:
    """Each pair comes from the first of `cameras` that has both of its frames."""
    base = root / ("testing" if split == "test" else "training")
    frames = (frame for camera in cameras[::-1] for frame in _files(base / camera, "######_10.png"))
    for file, frame in sorted({f.name: f for f in frames if _step(f, 1).exists()}.items()):
        masks = {"visible": base / "flow_noc" / file, "foreground": base / "obj_map" / file}
        yield Pair(frame.stem, frame, _step(frame, 1), base / "flow_occ" / file, masks=masks)


def chairs(root: Path, split: str) -> Iterator[Pair]:
    frames = _files(root / "data", "#####_img1.ppm")
    if frames and split != "all":
        numbers = _chairs_numbers(root, split)
        frames = [frame for frame in frames if int(frame.name[:5]) in numbers]
    for frame in frames:
        name = frame.name[:5]
        yield Pair(name, frame, _step(frame, 1), frame.with_name(f"{name}_flow.flo"))


def _chairs_numbers(root: Path, split: str) -> set[int]:
    names = ("FlyingChairs_train_val.txt", "chairs_split.txt")
    file = next((root / name for name in names if (root / name).exists()), None)
    if file is None:
        raise FlowjaxError(
            f"{root / names[0]} is missing. It is a separate download from FlyingChairs' page; "
            "without it, only the split 'all' is known."
        )
    try:
        labels = file.read_text(encoding="utf-8-sig").split()
    except UnicodeDecodeError:
        raise FlowjaxError(f"{file} is not text in UTF-8. Save it so.") from None
    for number, label in enumerate(labels, 1):
        if label not in ("1", "2"):
            raise FlowjaxError(
                f"{file}: entry {number} is {label[:20]!r}, not 1 (train) or 2 (val)."
            )
    return {n for n, label in enumerate(labels, 1) if label == ("1" if split == "train" else "2")}


def things(root: Path, split: str, rendering: str) -> Iterator[Pair]:
    """The left camera, in both directions of time."""
    part = "TRAIN" if split == "train" else "TEST"
    base = root / f"frames_{rendering}pass" / part
    for time, step in (("future", 1), ("past", -1)):
        for frame in _files(base, "?/####/left/####.png", backwards=step < 0):
            sequence = f"{frame.parents[1].relative_to(base).as_posix()}/into_{time}/left"
            name = f"{sequence}/OpticalFlowInto{time.title()}_{frame.stem}_L"
            flow = root / "optical_flow" / part / f"{name}.pfm"
            yield Pair(name, frame, _step(frame, step), flow, sequence)


def things_subset(root: Path, split: str) -> Iterator[Pair]:
    """Numbers run on across scenes, but no flow file spans two of them."""
    base = root / split
    for time, step in (("future", 1), ("past", -1)):
        for frame in _files(base / "image_clean/left", "#######.png", backwards=step < 0):
            name = f"left/into_{time}/{frame.stem}"
            masks = {"occluded": base / "flow_occlusions" / f"{name}.png"}
            yield Pair(name, frame, _step(frame, step), base / "flow" / f"{name}.flo", time, masks)


def hd1k(root: Path, split: str) -> Iterator[Pair]:
    for frame in _files(root / "hd1k_input/image_2", "######_####.png"):
        yield Pair(frame.stem, frame, _step(frame, 1), root / "hd1k_flow_gt/flow_occ" / frame.name)


def middlebury(root: Path, split: str) -> Iterator[Pair]:
    for frame in _files(root / ("eval-data" if split == "test" else "other-data"), "*/frame10.png"):
        name = f"{frame.parent.name}/flow10"
        yield Pair(name, frame, _step(frame, 1), root / "other-gt-flow" / f"{name}.flo")


def spring(root: Path, split: str) -> Iterator[Pair]:
    for camera, (time, step) in itertools.product(("left", "right"), (("FW", 1), ("BW", -1))):
        pattern = f"####/frame_{camera}/frame_{camera}_####.png"
        for frame in _files(root / split, pattern, backwards=step < 0):
            kind = f"flow_{time}_{camera}"
            name = f"{frame.parents[1].name}/{kind}/{kind}_{frame.stem[-4:]}"
            yield Pair(name, frame, _step(frame, step), root / split / f"{name}.flo5", kind)


def autoflow(root: Path, split: str) -> Iterator[Pair]:
    for frame in _files(root, "static_40k_png_#_of_4/table_*_batch_*/im0.png"):
        name = frame.relative_to(root).with_name("forward").as_posix()
        yield Pair(name, frame, _step(frame, 1), root / f"{name}.flo")


def tartanair(root: Path, split: str) -> Iterator[Pair]:
    for frame in _files(root, "*/*/*/image_left/######_left.png"):
        following = _step(frame, 1)
        stem = frame.parents[1] / "flow" / f"{frame.name[:6]}_{following.name[:6]}"
        name = f"{stem.relative_to(root).as_posix()}_flow"
        masks = {"unusable": Path(f"{stem}_mask.npy")}
        yield Pair(name, frame, following, root / f"{name}.npy", masks=masks)


def own_pairs(root: Path, split: str) -> Iterator[Pair]:
    """NAME_img1, NAME_img2 and NAME_flow, in any format and at any depth. None may be missing."""
    suffixes = {"img1": IMAGE_SUFFIXES, "img2": IMAGE_SUFFIXES, "flow": tuple(FLOW_FORMATS)}
    groups: dict[str, dict[str, list[Path]]] = {}
    for path in _files(root, "**/*_*.*"):
        relative = path.relative_to(root)
        name, _, role = relative.with_suffix("").as_posix().rpartition("_")
        hidden = any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in suffixes.get(role.lower(), ()) and not hidden:
            groups.setdefault(name, {role: [] for role in suffixes})[role.lower()].append(path)
    for name, files in groups.items():
        for role, paths in files.items():
            if len(paths) != 1:
                found = " and ".join(path.name for path in paths) or "none"
                raise FlowjaxError(f"Expected one file {root / name}_{role}.*, but found {found}.")
        yield Pair(name, files["img1"][0], files["img2"][0], files["flow"][0])
