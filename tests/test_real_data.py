"""Real pairs: the authors' small checkpoint against their own code's scores, and ours."""

import csv
import json

import cv2
import numpy as np
import pytest

import flowjax
from flowjax.cli import main


@pytest.fixture(scope="module")
def reference(real_data):
    with (real_data / "reference.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    return rows


def close_to(expected):
    return pytest.approx(float(expected), abs=0.005 + 0.002 * float(expected))


@pytest.mark.parametrize("model", ["raft-small", "region-raft-small"])
def test_predict_reproduces_the_reference(real_data, reference, model, tmp_path):
    weights, output = real_data / "weights/raft-small.pth", tmp_path / "flow.flo"
    for row in reference:
        frames = [str(real_data / row[key]) for key in ("image1", "image2")]
        assert (
            main(["predict", *frames, f"-o{output}", f"--model={model}", f"--weights={weights}"])
            == 0
        )
        truth, valid = flowjax.read_flow(real_data / row["flow"])
        error = np.linalg.norm(cv2.readOpticalFlow(str(output)) - truth, axis=-1)[valid].mean()
        assert error == close_to(row["raft_small"]), row["image1"]


@pytest.mark.parametrize("benchmark_name", ["Sintel", "KITTI"])
def test_the_bundled_weights_beat_dis(real_data, reference, benchmark_name):
    estimate = flowjax.load(weights="region-raft-small-synthetic")
    rows, errors = [row for row in reference if row["dataset"].startswith(benchmark_name)], []
    for row in rows:
        flow = estimate(*(flowjax.read_image(real_data / row[key]) for key in ("image1", "image2")))
        truth, valid = flowjax.read_flow(real_data / row["flow"])
        errors.append(np.linalg.norm(flow - truth, axis=-1)[valid].mean())
    assert np.mean(errors) < np.mean([float(row["dis"]) for row in rows])


DATASETS = {
    "chairs": "FlyingChairs",
    "kitti-2012": "KITTI2012",
    "kitti-2015": "KITTI2015",
    "middlebury": "Middlebury",
    "sintel-clean": "Sintel-clean",
    "sintel-final": "Sintel-final",
}


def scored_rows(reference, name):
    rows = [row for row in reference if row["dataset"] == DATASETS[name]]
    return [row for row in rows if name != "chairs" or "00006" in row["flow"]]  # The val split.


def test_eval_script_scores_every_data_set(real_data, reference, run_python, tmp_path):
    result = run_python(
        *("eval.py", "--weights", real_data / "weights/raft-small.pth", "--data-dir", real_data),
        *("--dataset", *DATASETS, "--iterations", 12, "--padding", "centred"),
        *("--json", tmp_path / "result.json", "--csv", tmp_path / "pairs.csv"),
    )
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "result.json").read_text())
    pairs = list(csv.DictReader((tmp_path / "pairs.csv").read_text().splitlines()))
    for name in DATASETS:
        rows = scored_rows(reference, name)
        assert report[name]["pairs"] == len(rows)
        mean = np.mean([float(row["raft_small"]) for row in rows])
        assert report[name]["metrics"]["epe"] == close_to(mean)
        outliers = [float(pair["fl_all"]) for pair in pairs if pair["dataset"] == name]
        assert outliers == pytest.approx([float(row["raft_small_fl"]) for row in rows], abs=0.05)
        assert name in result.stdout


def test_zero_flow_scores_as_the_reference(real_data, reference):
    report = flowjax.evaluate(lambda a, b: np.zeros((*a.shape[:2], 2)), list(DATASETS), real_data)
    for name in DATASETS:
        errors = [scores["epe"] for scores in report[name].per_pair.values()]
        expected = [float(row["zero"]) for row in scored_rows(reference, name)]
        assert errors == pytest.approx(expected, abs=1e-4)


def test_bfloat16_changes_the_error_little(real_data):
    estimate = flowjax.load(weights=real_data / "weights/raft-small.pth", dtype="bfloat16")
    scene = real_data / "Sintel/training/final/cave_2"
    flow = estimate(*(flowjax.read_image(scene / f"frame_000{n}.png") for n in (2, 3)))
    truth, _ = flowjax.read_flow(real_data / "Sintel/training/flow/cave_2/frame_0002.flo")
    assert np.linalg.norm(flow - truth, axis=-1).mean() == pytest.approx(1.3202, rel=0.03)


def test_occlusion_masks_agree_with_sintels(real_data):
    folder = real_data / "Sintel/training"
    frames = (flowjax.read_image(folder / f"clean/market_5/frame_000{n}.png") for n in (2, 3))
    found = (
        flowjax.load(weights=real_data / "weights/raft-small.pth")
        .both_ways(*frames)
        .forward_occluded
    )
    true = flowjax.read_image(folder / "occlusions/market_5/frame_0002.png")[..., 0] > 0
    assert found[true].mean() > 0.8
    assert found[~true].mean() < 0.25  # The check also flags wrong flow, and this pair is hard.


@pytest.mark.slow
def test_1080p_finds_a_known_shift(real_data):
    frame = flowjax.read_image(real_data / "Sintel/training/clean/market_5/frame_0002.png")
    large = cv2.resize(frame, (1960, 1100), interpolation=cv2.INTER_CUBIC)
    estimate = flowjax.load(weights=real_data / "weights/raft-small.pth")
    flow = estimate(large[20:, 40:], large[:-20, :-40])
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), (40, 20), atol=0.5)
