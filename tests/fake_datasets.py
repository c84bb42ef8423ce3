"""Tiny data sets in the benchmarks' layouts, with every path spelt out."""

import cv2
import numpy as np

import flowjax

HEIGHT, WIDTH = 6, 10

# Each pair is (frame 1, frame 2, flow). Other files are ones that must not form a pair.
LAYOUTS = {
    "sintel-final": (
        [
            (
                "training/final/a/frame_0009.png",
                "training/final/a/frame_0010.png",
                "training/flow/a/frame_0009.flo",
            ),
            (
                "training/final/b/frame_0001.png",
                "training/final/b/frame_0002.png",
                "training/flow/b/frame_0001.flo",
            ),
        ],
        [
            "training/final/a/frame_0012.png",
            "training/flow/a/frame_0010.flo",
            "training/final/a/._frame_0008.png",
        ],
    ),
    "kitti-2012": (
        [
            (
                "training/colored_0/000000_10.png",
                "training/colored_0/000000_11.png",
                "training/flow_occ/000000_10.png",
            ),
            (
                "training/image_0/000004_10.png",
                "training/image_0/000004_11.png",
                "training/flow_occ/000004_10.png",
            ),
        ],
        ["training/image_0/000000_10.png", "training/image_0/000000_11.png"],
    ),
    "kitti-2015": (
        [
            (
                "training/image_2/000199_10.png",
                "training/image_2/000199_11.png",
                "training/flow_occ/000199_10.png",
            )
        ],
        ["training/image_2/000003_10.png", "training/image_2/000003_11.png"],
    ),
    "chairs": (
        [("data/00002_img1.ppm", "data/00002_img2.ppm", "data/00002_flow.flo")],
        ["data/00001_img1.ppm", "data/00001_img2.ppm", "data/00001_flow.flo"],
    ),
    "things-clean": (
        [
            (
                "frames_cleanpass/TEST/B/0001/left/0009.png",
                "frames_cleanpass/TEST/B/0001/left/0010.png",
                "optical_flow/TEST/B/0001/into_future/left/OpticalFlowIntoFuture_0009_L.pfm",
            ),
            (
                "frames_cleanpass/TEST/B/0001/left/0010.png",
                "frames_cleanpass/TEST/B/0001/left/0009.png",
                "optical_flow/TEST/B/0001/into_past/left/OpticalFlowIntoPast_0010_L.pfm",
            ),
        ],
        [
            "optical_flow/TEST/B/0001/into_future/left/OpticalFlowIntoFuture_0010_L.pfm",
            "optical_flow/TEST/B/0001/into_past/left/OpticalFlowIntoPast_0009_L.pfm",
        ],
    ),
    "things-subset": (
        [
            (
                "val/image_clean/left/0000008.png",
                "val/image_clean/left/0000009.png",
                "val/flow/left/into_future/0000008.flo",
            ),
            (
                "val/image_clean/left/0000009.png",
                "val/image_clean/left/0000008.png",
                "val/flow/left/into_past/0000009.flo",
            ),
        ],
        ["val/image_clean/left/0000010.png"],
    ),
    "hd1k": (
        [
            (
                "hd1k_input/image_2/000001_0010.png",
                "hd1k_input/image_2/000001_0011.png",
                "hd1k_flow_gt/flow_occ/000001_0010.png",
            )
        ],
        ["hd1k_flow_gt/flow_occ/000001_0011.png", "hd1k_input/image_2/000002_0012.png"],
    ),
    "middlebury": (
        [
            (
                "other-data/Venus/frame10.png",
                "other-data/Venus/frame11.png",
                "other-gt-flow/Venus/flow10.flo",
            )
        ],
        ["other-data/Beanbags/frame10.png", "other-data/Beanbags/frame11.png"],
    ),
    "spring": (
        [
            (
                "train/0001/frame_left/frame_left_0001.png",
                "train/0001/frame_left/frame_left_0002.png",
                "train/0001/flow_FW_left/flow_FW_left_0001.flo5",
            ),
            (
                "train/0001/frame_right/frame_right_0002.png",
                "train/0001/frame_right/frame_right_0001.png",
                "train/0001/flow_BW_right/flow_BW_right_0002.flo5",
            ),
        ],
        [],
    ),
    "autoflow": (
        [
            tuple(
                f"static_40k_png_2_of_4/table_3_batch_17/{n}"
                for n in ("im0.png", "im1.png", "forward.flo")
            )
        ],
        [],
    ),
    "tartanair": (
        [
            (
                "ocean/Hard/P001/image_left/000099_left.png",
                "ocean/Hard/P001/image_left/000100_left.png",
                "ocean/Hard/P001/flow/000099_000100_flow.npy",
            )
        ],
        [],
    ),
    "pairs": (
        [
            ("=a_img1.PNG", "=a_img2.bmp", "=a_flow.png"),
            ("街 [1]/b.1_img1.png", "街 [1]/b.1_img2.png", "街 [1]/b.1_flow.npy"),
        ],
        ["._c_img1.png", "notes_old.png"],
    ),
}


def write_frame(path, value, size=(HEIGHT, WIDTH)):
    flowjax.write_image(path, np.full((*size, 3), value, np.uint8))


def write_mask(path, mask):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.asarray(mask, np.uint8))


def build(name, root):
    """Each frame has its own grey level, and each flow is the two levels of its pair."""
    pairs, others = LAYOUTS[name]
    size = (2 * HEIGHT, 2 * WIDTH) if name == "spring" else (HEIGHT, WIDTH)
    levels = {}
    for *frames, flow in pairs:
        for frame in frames:
            write_frame(root / frame, levels.setdefault(frame, len(levels) + 1))
        flowjax.write_flow(root / flow, np.full((*size, 2), [levels[frame] for frame in frames]))
    for other in others:
        (root / other).parent.mkdir(parents=True, exist_ok=True)
        (root / other).touch()
    if name == "chairs":
        (root / "FlyingChairs_train_val.txt").write_bytes(b"\xef\xbb\xbf1\r\n2\r\n\r\n")
    return len(pairs)


def read_levels(frame1, frame2):
    """The estimator that is exactly right on `build`'s data."""
    return np.dstack([frame1[..., 0], frame2[..., 0]]).astype(np.float32)
