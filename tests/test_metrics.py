"""Each benchmark's numbers, on cases small enough to work out on paper."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowjax
from flowjax import metrics

from .fake_datasets import LAYOUTS, write_frame, write_mask


def horizontal(u):
    u = np.atleast_2d(np.asarray(u, np.float32))
    return np.dstack([u, np.zeros_like(u)])


def score(root, dataset, cases):
    """Each case is (frame 1, frame 2, flow file, true u, predicted u); NaN is invalid."""
    for number, (frame1, frame2, flow, truth, predicted) in enumerate(cases):
        for frame in (frame1, frame2):
            write_frame(root / frame, number, horizontal(predicted).shape[:2])
        flowjax.write_flow(root / flow, horizontal(truth))
    return flowjax.evaluate(lambda a, b: horizontal(cases[a[0, 0, 0]][4]), dataset, root)[dataset]


def kitti_cases(root, camera):
    """Errors of 4, 4, 2 and 0 px in one image, and of 10 px at the other's only valid pixel."""
    base, nan = root / "training", np.nan
    flowjax.write_flow(base / "flow_noc/000000_10.png", horizontal([nan, 100, 10, 10]))
    flowjax.write_flow(base / "flow_noc/000001_10.png", horizontal([0, nan, nan]))
    write_mask(base / "obj_map/000000_10.png", [[0, 0, 1, 2]])
    write_mask(base / "obj_map/000001_10.png", [[3, 0, 0]])
    flows = [([10, 100, 10, 10], [14, 104, 12, 10]), ([0, nan, nan], [10, 99, 99])]
    names = f"{camera}/00000{{}}_10", f"{camera}/00000{{}}_11", "flow_occ/00000{}_10"
    return [(*(f"training/{n.format(i)}.png" for n in names), *u) for i, u in enumerate(flows)]


def test_kitti_2015_pools_outliers_but_averages_error_per_image(tmp_path):
    result = score(tmp_path, "kitti-2015", kitti_cases(tmp_path, "image_2"))
    expected = {"epe": 6.25, "fl_all": 40, "fl_bg": 50, "fl_fg": 100 / 3, "fl_noc": 25}
    assert result.metrics == pytest.approx(expected)
    assert result.protocol["averaging"]["epe"] == "per image"
    assert result.protocol["averaging"]["fl_all"] == "pooled"


def test_kitti_2012_averages_per_image_without_the_relative_test(tmp_path):
    result = score(tmp_path, "kitti-2012", kitti_cases(tmp_path, "colored_0"))
    expected = {"out_all": 75, "out_noc": 200 / 3, "avg_all": 6.25, "avg_noc": 6}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)


def test_sintel_regions(tmp_path):
    files = LAYOUTS["sintel-final"][0]
    write_mask(tmp_path / "training/occlusions/a/frame_0009.png", [[255] + [0] * 11])
    truth = np.array([0, 9.5, 10, 39.5] + [0] * 8)
    errors = np.array([6, 1, 3, 5] + [0] * 6 + [2, 4])
    result = score(
        tmp_path,
        "sintel-final",
        [(*files[0], truth, truth + errors), (*files[1], [0] * 12, [0] * 12)],
    )
    assert result.metrics == pytest.approx(
        {
            "epe": 21 / 24,
            "fl_all": 100 * 3 / 24,
            "within_1px": 18 / 24,
            "within_3px": 20 / 24,
            "within_5px": 22 / 24,
            "epe_matched": 15 / 11,
            "epe_unmatched": 6,
            "epe_s0_10": 13 / 22,
            "epe_s10_40": 4,
            "epe_s40_plus": None,
            "epe_d0_10_approx": 1,
            "epe_d10_60_approx": 3,
            "epe_d60_140_approx": None,
        }
    )
    assert result.protocol["pairs_with_masks"]["epe_matched"] == 1


def test_spring_takes_the_nearest_of_four_vectors(tmp_path):
    truth = [[0, 9, 100, 10, 1, np.nan], [9, 9, 10, 10, 1, 1]]
    result = score(tmp_path, "spring", [(*LAYOUTS["spring"][0][0], truth, [0, 14, 50])])
    expected = {"epe": 2, "over_1px": 50, "fl_all": 0, "epe_s0_10": 0, "epe_s10_40": 4}
    expected["wauc"] = 100 * (1 + sum(range(1, 22)) / 5050) / 2
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)


def test_middlebury_angle_skips_unknown_pixels(tmp_path):
    case = (*LAYOUTS["middlebury"][0][0], [1, 1, np.nan], [0, 1, 7])
    assert score(tmp_path, "middlebury", [case]).metrics["aae"] == pytest.approx(22.5, abs=1e-5)


def test_things_ignores_broken_ground_truth_and_an_empty_mask_is_fine(tmp_path):
    forward, backward = LAYOUTS["things-clean"][0]
    cases = [(*forward, [np.nan, np.inf, 5000, 2], [0] * 4), (*backward, [np.nan] * 4, [0] * 4)]
    result = score(tmp_path, "things-clean", cases)
    assert result.metrics["epe"] == 2
    assert [scores["epe"] for scores in result.per_pair.values()] == [2, None]


@given(st.floats(0, 7).filter(lambda e: e == 0 or abs(20 * e - round(20 * e)) > 1e-9))
def test_wauc_equals_its_definition(error):
    weights = {i: 1 - (i - 1) / 100 for i in range(1, 101)}
    expected = sum(w for i, w in weights.items() if error <= i / 20) / sum(weights.values())
    assert metrics.weighted_auc(np.array(error)) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [metrics.endpoint_error, metrics.angular_error])
def test_metrics_take_jax_arrays_too(metric):
    flow, truth = np.random.default_rng(0).normal(size=(2, 4, 5, 2))
    np.testing.assert_allclose(
        metric(jnp.asarray(flow), jnp.asarray(truth)), metric(flow, truth), rtol=1e-3
    )
