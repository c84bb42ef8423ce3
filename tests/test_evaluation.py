import csv
import dataclasses
import zipfile

import numpy as np
import pytest

import flowjax
from flowjax import FlowjaxError, evaluate, write_submission
from flowjax.inference import compilation

from .fake_datasets import build, read_levels, write_frame
from .helpers import random_estimator, texture


@pytest.fixture(scope="module")
def estimate():
    return random_estimator()


def write_pair(root, names, frames, flow):
    for name, frame in zip(names, frames, strict=False):
        flowjax.write_image(root / name, frame)
    flowjax.write_flow(root / names[2], flow)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_kitti_batches_equal_lone_pairs_and_compile_once_per_padded_shape(
    estimate, tmp_path, batch_size
):
    sizes = [(19, 30), (21, 32), (24, 27), (11, 30), (18, 29), (13, 31), (22, 25)]
    expected = {}
    for number, (height, width) in enumerate(sizes):
        frames = texture(height, width, number), texture(height, width, 99)
        stem = f"00000{number}"
        names = f"image_2/{stem}_10.png", f"image_2/{stem}_11.png", f"flow_occ/{stem}_10.png"
        write_pair(tmp_path / "training", names, frames, np.zeros((height, width, 2)))
        padded = (np.pad(f, [(0, -height % 8), (0, 0), (0, 0)], "edge") for f in frames)
        expected[f"{stem}_10"] = np.linalg.norm(estimate(*padded)[:height], axis=-1).mean()

    compilation._compile.cache_clear()
    result = evaluate(estimate, "kitti-2015", tmp_path, batch_size=batch_size)["kitti-2015"]
    assert compilation._compile.cache_info().misses == 2
    assert result.pairs == len(sizes)
    assert {n: s["epe"] for n, s in result.per_pair.items()} == pytest.approx(expected, rel=1e-4)


def test_warm_start_follows_each_scene_and_resets_at_gaps(estimate, tmp_path):
    runs = [("a", [1, 2, 3, 4]), ("a", [6, 7, 8]), *((scene, [1, 2, 3]) for scene in "bcde")]
    expected = {}
    for scene, numbers in runs:
        start = None
        for n in numbers[:-1]:
            frames = [texture(40, 48, ord(scene) * 10 + i) for i in (n, n + 1)]
            name = f"{scene}/frame_000{n}"
            names = f"clean/{name}.png", f"clean/{scene}/frame_000{n + 1}.png", f"flow/{name}.flo"
            write_pair(tmp_path / "training", names, frames, np.zeros((40, 48, 2)))
            output = estimate.run(*frames, initial_flow=start)
            start = flowjax.warm_start_flow(output.coarse_flow)
            expected[name] = np.linalg.norm(output.flow, axis=-1).mean()

    warm, cold = (evaluate(estimate, "sintel-clean", tmp_path, warm_start=w) for w in (True, False))
    errors = {name: scores["epe"] for name, scores in warm["sintel-clean"].per_pair.items()}
    assert errors == pytest.approx(expected, rel=1e-3)
    assert warm.metrics["epe"] != pytest.approx(cold.metrics["epe"], rel=0.01)


def test_iterations_are_the_benchmarks_unless_chosen(estimate, tmp_path):
    names = ["sintel-final", "kitti-2015", "hd1k"]
    for name in names:
        build(name, tmp_path / name)

    def counts(estimate, **settings):
        report = evaluate(estimate, names, tmp_path, **settings)
        return [result.protocol["iterations"] for result in report.values()]

    assert counts(dataclasses.replace(estimate, iterations=None)) == [32, 24, 2]
    assert counts(estimate) == [2, 2, 2]
    assert counts(estimate, iterations=24) == [24, 24, 24]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: np.full((6, 10, 2), np.nan), "NaN or invalid at 60 scored pixels"),
        (lambda a, b: np.zeros((2, 6, 10)), r"Expected flow as \(6, 10, 2\)"),
    ],
)
def test_bad_flow_is_not_scored(tmp_path, function, message):
    build("hd1k", tmp_path)
    with pytest.raises(FlowjaxError, match=message):
        evaluate(function, "hd1k", tmp_path)


@pytest.mark.parametrize("name", ["sintel-final", "kitti-2012", "kitti-2015", "spring"])
def test_written_flow_scores_as_ready_made_predictions(tmp_path, name):
    count = build(name, tmp_path / "data")
    shifted = write_submission(
        lambda *f: read_levels(*f) + np.array([3, 4]),
        name,
        tmp_path / "data",
        tmp_path / "out",
        split="train",
    )
    result = evaluate(shifted, name, tmp_path / "data")[name]
    assert (result.pairs, result.metrics["epe"]) == (count, 5)

    next(
        path for path in shifted.rglob("*_0*" if "kitti" not in name else "*.png") if path.is_file()
    ).unlink()
    with pytest.raises(FlowjaxError, match=r"Expected one prediction .* found 0"):
        evaluate(shifted, name, tmp_path / "data")


def test_submission_layouts(tmp_path, caplog):
    frames = [
        *(f"sintel/test/{p}/wall/frame_000{n}.png" for p in ("clean", "final") for n in (1, 2)),
        *(f"2015/testing/image_2/000000_{n}.png" for n in (10, 11)),
        *(f"2012/testing/colored_0/000007_{n}.png" for n in (10, 11)),
        *(f"spring/test/0003/frame_left/frame_left_000{n}.png" for n in (1, 2)),
    ]
    for frame in frames:
        write_frame(tmp_path / "data" / frame, 200)
    names = ["sintel-clean", "sintel-final", "kitti-2015", "kitti-2012", "spring"]
    out = write_submission(
        lambda *f: 3 * read_levels(*f), names, tmp_path / "data", tmp_path / "out"
    )
    assert {p.relative_to(out).as_posix() for p in out.rglob("*") if p.is_file()} == {
        "clean/wall/frame_0001.flo",
        "final/wall/frame_0001.flo",
        "flow/000000_10.png",
        "kitti-2015.zip",
        "000007_10.png",
        "kitti-2012.zip",
        "0003/flow_FW_left/flow_FW_left_0001.flo5",
        "0003/flow_BW_left/flow_BW_left_0002.flo5",
    }
    assert zipfile.ZipFile(out / "kitti-2015.zip").namelist() == ["flow/000000_10.png"]
    flow, valid = flowjax.read_flow(out / "000007_10.png")
    assert valid.all() and (flow > 511.9).all() and "clipped" in caplog.text
    with pytest.raises(FlowjaxError, match="not empty"):
        write_submission(read_levels, names, tmp_path / "data", out)


def test_a_failed_submission_leaves_nothing(tmp_path):
    build("sintel-final", tmp_path / "data")
    (tmp_path / "data/training/final/b/frame_0002.png").write_bytes(b"")
    with pytest.raises(FlowjaxError):
        write_submission(
            read_levels, "sintel-final", tmp_path / "data", tmp_path / "out", split="train"
        )
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_pairs_name_stays_text_in_a_spreadsheet(tmp_path):
    build("pairs", tmp_path)
    rows = csv.DictReader(evaluate(read_levels, "pairs", tmp_path).to_csv().splitlines())
    assert [row["pair"] for row in rows] == ["'=a", "街 [1]/b.1"]
