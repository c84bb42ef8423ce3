"""S2F-IF's stages against plain versions and known answers, and the whole on pairs."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csgraph

import flowjax
from flowjax import FlowjaxError, ops
from flowjax.cli import main
from flowjax.data.synthetic import generate_scene
from flowjax.models import s2f
from flowjax.models.s2f import geodesic, grid

from .helpers import mean_distance, normal, texture

SIZE = 96, 160
GRID = np.asarray(ops.pixel_grid(*SIZE))
seeds = st.integers(0, 2**16)


def lab(frame):
    return s2f.to_lab(frame / np.float32(255))


def fast_object(seed):
    """A 14 px square that moves by (90, -40) over a background that moves by (2, 1)."""
    wide, square = texture(SIZE[0] + 1, SIZE[1] + 2, seed), texture(14, 14, seed + 100)[..., ::-1]
    first, second = wide[1:, 2:].copy(), wide[:-1, :-2].copy()
    first[61:75, 22:36] = second[21:35, 112:126] = 255 - square // 2 * np.uint8([1, 2, 0])
    return first, second


@pytest.fixture(scope="module")
def estimate():
    return flowjax.load()


def test_a_later_round_finds_a_small_fast_object(estimate):
    found = []
    for seed in range(5):
        output = estimate.run(*fast_object(seed), all_predictions=True)
        errors = np.linalg.norm(output.predictions[:, 61:75, 22:36] - (90, -40), axis=-1)
        found.append(np.median(errors, axis=(1, 2)) < 2)
        assert np.median(np.linalg.norm(output.flow - (2, 1), axis=-1)) < 0.05
        hidden = np.s_[22:32, 112:122]  # The background that the square will cover.
        assert output.matched.mean() > 0.85 > 0.3 > output.matched[hidden].mean()
        assert output.occluded[hidden].mean() > 0.5 > 0.1 > output.occluded.mean()
    first_round, _, last_round = np.sum(found, axis=0)
    assert first_round < 4 <= last_round


def test_identical_frames_give_zero_and_hopeless_ones_finite_flow(estimate):
    frame, blank = texture(*SIZE), np.zeros((*SIZE, 3), np.uint8)
    flows = [
        estimate.run(*pair, all_predictions=True).flow
        for pair in [
            (frame, frame),
            (blank, blank),
            (blank + 255, frame),
            (frame, texture(*SIZE, 9)),
        ]
    ]
    assert abs(np.array(flows[:2])).max() < 1e-3
    assert np.isfinite(flows).all()


def test_tiny_frames_inside_a_callers_vmap_and_shard_map(estimate):
    frames = np.stack([texture(1, 3, seed) for seed in range(8)]).reshape(2, 4, 1, 3, 3)
    mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), jax.P("batch")
    function = jax.shard_map(jax.vmap(estimate), mesh=mesh, in_specs=rows, out_specs=rows)
    flows = jax.jit(function)(*frames)
    assert flows.shape == (4, 1, 3, 2)
    assert np.isfinite(flows).all()


def test_the_readmes_first_command_needs_no_weights(tmp_path):
    frames = [str(Path(__file__).parents[1] / f"examples/frame{n}.png") for n in (1, 2)]
    assert main(["predict", *frames, "-o", f"{tmp_path}/flow.flo"]) == 0
    truth = jax.jit(lambda: generate_scene(jax.random.key(4), 368, 496).flow)()
    flow = flowjax.read_flow(tmp_path / "flow.flo")[0]
    assert mean_distance(flow, truth) < 0.15 * mean_distance(truth, 0)
    assert abs(flow).max() < 1.5 * abs(truth).max()  # One stray vector would bleach the picture.


def test_a_video_with_a_warm_start(estimate):
    wide = texture(SIZE[0], SIZE[1] + 20)
    frames = (wide[:, left : left + SIZE[1]] for left in (20, 13, 5))
    flows = estimate.video(frames, warm_start=True)
    np.testing.assert_allclose(
        [np.median(f, axis=(0, 1)) for f in flows], [(7, 0), (8, 0)], atol=0.05
    )


def test_there_is_nothing_to_load_or_train(tmp_path):
    with pytest.raises(FlowjaxError, match="s2f has no weights: leave"):
        flowjax.load("s2f", "raft.pth")
    with pytest.raises(FlowjaxError, match="no weights to train"):
        flowjax.train("quickstart", tmp_path, model="s2f")
    with pytest.raises(FlowjaxError, match="preset must be one of"):
        flowjax.load(preset="kiti")


def test_census_moves_with_the_frame_and_ignores_brightness():
    planes = lab(texture(*SIZE))
    describe, points = jax.jit(s2f.census), grid.grid_points(*SIZE)[:, 6:-6, 6:-6]
    own = describe(planes, 5.0)[points[1], points[0]]
    other = describe(1.3 * jnp.roll(planes, (2, 7), axis=(1, 2)) + 9, 5.0)
    right, wrong, outside = (
        s2f.census_cost(own, other, points + np.reshape(shift, (2, 1, 1))).mean()
        for shift in [(7, 2), (-9, 14), (0, 999)]
    )
    assert right < 0.01 < 0.4 < wrong < 0.55 < outside


def test_the_search_finds_free_pixels_anywhere_and_no_others():
    first, second = map(lab, fast_object(0))
    free = np.zeros((2, *SIZE), bool)
    free[0, 65:71, 26:32] = free[1, :, 60:] = True
    second = second.at[:, :14, :14].set(first[:, 61:75, 22:36])  # A copy, but not a free one.
    vectors = np.array(jax.jit(s2f.search_everywhere)(first, second, *free, 2.0))
    chosen = np.asarray(grid.on_grid(free[0]))
    assert vectors[:, chosen].T.tolist() == [[90, -40]] * 4
    assert not vectors[:, ~chosen].any()


@settings(max_examples=5)
@given(seeds)
def test_geodesic_distances_equal_dijkstras(seed):
    (colours,) = normal(seed, (3, 6, 7))
    places, values = np.indices((6, 7)).reshape(2, -1).T, colours.reshape(3, -1).T
    apart = places[:, None] - places
    lengths = np.linalg.norm(values[:, None] - values, axis=-1) + np.linalg.norm(apart, axis=-1)
    expected = csgraph.dijkstra(lengths * (abs(apart).max(axis=-1) == 1))
    np.testing.assert_allclose(jax.jit(geodesic.all_distances)(colours, 1.0), expected, rtol=0.02)
    nearby = jax.jit(geodesic.nearby_distances, static_argnums=2)(colours, 1.0, 2)[:, 3, 3]
    np.testing.assert_allclose(
        nearby, expected[3 * 7 + 3].reshape(6, 7)[1:6, 1:6].ravel(), rtol=0.02
    )


def test_superpixels_do_not_cross_an_edge():
    side = GRID @ (1, 0.6) > 100
    labels = np.asarray(s2f.superpixels(lab(np.dstack([60 + 120 * side] * 3)), 12, 5).labels)
    assert not set(labels[side]) & set(labels[~side])
    assert len(np.unique(labels)) > 90


@settings(max_examples=5)
@given(seeds)
def test_interpolation_recovers_two_affine_motions_from_few_matches_with_outliers(seed):
    rng, side = np.random.default_rng(seed), (GRID @ (1, 0.6) > 100)[..., None]
    frame = (texture(*SIZE, seed) // 8 + 150 * side).astype(np.uint8)
    truth = np.where(
        side, *(GRID @ rng.normal(0, 0.03, (2, 2)) + rng.normal(0, 20, 2) for _ in "ab")
    )
    valid = (rng.random(SIZE) < 0.03) & (GRID[..., 0] < 140)
    given = np.where(valid[..., None], truth + 30 * (rng.random((*SIZE, 1)) < 0.05), np.nan)
    errors = np.linalg.norm(s2f.interpolate(frame, given, valid) - truth, axis=-1)
    assert np.median(errors) < 0.1
    assert np.median(errors[:, 150:]) < 0.5, "beyond the last match"
    assert (errors > 1).mean() < 0.04


def test_specks_go_and_small_objects_stay():
    clean = np.full((30, 40, 2), 20, np.float32)
    clean[5:13, 5:13] = 90, -40
    speckled = clean.copy()
    speckled[20:24, 25:29] = speckled[-1, -2:] = -200, 7
    np.testing.assert_allclose(s2f.remove_specks(speckled), clean, rtol=1e-6)


def test_interpolation_without_matches_gives_zero_and_checks_its_input():
    frame = texture(*SIZE)
    assert not s2f.interpolate(frame, GRID, np.zeros(SIZE, bool)).any()
    with pytest.raises(FlowjaxError, match="of one height and width"):
        s2f.interpolate(frame, GRID[1:], np.zeros(SIZE, bool))


def test_refinement_removes_an_error_of_a_pixel_and_keeps_a_slope_without_texture():
    second, truth = texture(*SIZE) / np.float32(255), 0.02 * GRID[..., ::-1] + 0.3
    first = np.asarray(ops.warp(second, truth, "edge"))
    start = truth + 0.5 + 0.2 * normal(0, GRID.shape)[0]
    assert mean_distance(s2f.refine(first, second, start, iterations=10), truth) < 0.1
    assert mean_distance(s2f.refine(0 * first, 0 * second, truth), truth) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("datasets", "most"),
    [
        (["sintel-clean", "sintel-final"], 3.0),
        (["kitti-2012", "kitti-2015"], 2.4),
        (["middlebury"], 0.35),
    ],
)
def test_real_pairs(estimate, real_data, datasets, most):
    report = flowjax.evaluate(estimate, datasets, real_data)
    errors = [row["epe"] for name in datasets for row in report[name].per_pair.values()]
    print(datasets, np.mean(errors))
    assert np.mean(errors) <= most


@pytest.mark.slow
def test_the_example_draws_the_rounds(run_python, tmp_path):
    frames = "examples/frame1.png", "examples/frame2.png"
    assert run_python("examples/s2f_rounds.py", *frames, tmp_path / "a.png").returncode == 0
    assert flowjax.read_image(tmp_path / "a.png").shape == (3 * 368, 3 * 496, 3)
