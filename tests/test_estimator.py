import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowjax
from flowjax import FlowjaxError

from .helpers import mean_distance, moved_pair, random_estimator

FRAME = moved_pair(21, 34)[0]
UNIT = FRAME / np.float32(255)


@pytest.fixture(scope="module")
def estimate():
    return random_estimator()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype(np.uint16) * 257,
        lambda frame: frame / 255,
        lambda frame: np.dstack([frame, frame[::-1, :, 0]]),
        np.asfortranarray,
        jnp.asarray,
    ],
    ids=["uint16", "float64", "alpha", "strided", "jax"],
)
def test_every_form_of_a_frame_gives_the_same_flow(estimate, convert):
    frames = moved_pair(21, 34)
    flow = estimate(*map(convert, frames))
    assert isinstance(flow, np.ndarray) == isinstance(convert(FRAME), np.ndarray)
    assert mean_distance(flow, estimate(*frames)) < 1e-4


def test_grey_frames_are_repeated(estimate):
    grey = [frame[..., 0] for frame in moved_pair(21, 34)]
    expected = estimate(*(np.dstack([frame] * 3) for frame in grey))
    np.testing.assert_array_equal(estimate(*grey), expected)
    np.testing.assert_array_equal(estimate(*(frame[..., None] for frame in grey)), expected)


def test_a_batch_equals_its_pairs(estimate):
    pairs = [moved_pair(21, 34, seed) for seed in range(3)]
    assert mean_distance(estimate(*np.stack(pairs, 1)), [estimate(*pair) for pair in pairs]) < 1e-4


def test_slight_overshoot_is_accepted(estimate):
    assert np.isfinite(estimate(UNIT * 1.2 - 0.1, UNIT)).all()


@pytest.mark.parametrize("through", ["estimator", "module"])
@pytest.mark.parametrize(
    ("frame1", "frame2", "message"),
    [
        (FRAME, FRAME[:-1], "differ in size: 21x34 and 20x34"),
        (FRAME[None], FRAME, "differ in size: 1x21x34 and 21x34"),
        (UNIT, 255 * UNIT, "frame 2 runs from .* frame / 255"),
        (2 * UNIT - 1, UNIT, r"frame 1 runs from -.* \(frame \+ 1\) / 2"),
        (np.where(FRAME > 200, np.nan, UNIT), UNIT, "NaN or infinite pixels in frame 1"),
        (UNIT, jnp.asarray(UNIT).at[3, 4].set(jnp.nan), "NaN or infinite pixels in frame 2"),
        (FRAME.transpose(2, 0, 1), FRAME.transpose(2, 0, 1), "channels-first"),
        (FRAME.transpose(2, 0, 1)[None], FRAME.transpose(2, 0, 1)[None], "channels-first"),
        (FRAME.astype(int), FRAME, "uint8, uint16 or float, but got int64"),
        (FRAME[:0], FRAME[:0], r"but got \(0, 34, 3\)"),
    ],
)
def test_bad_frames_are_refused(estimate, through, frame1, frame2, message):
    with pytest.raises(FlowjaxError, match=message):
        if through == "module":
            estimate.model.apply(estimate.variables, frame1, frame2)
        else:
            estimate(frame1, frame2)


def test_file_names_are_not_frames(estimate):
    with pytest.raises(FlowjaxError, match="read_image"):
        estimate("a.png", "b.png")


def test_initial_flow_is_where_refinement_starts(estimate):
    frames, start = moved_pair(21, 34), np.full((3, 5, 2), 500, np.float32)
    assert mean_distance(estimate(*frames, initial_flow=0 * start), estimate(*frames)) < 1e-5
    assert abs(estimate.run(*frames, initial_flow=start).coarse_flow - start).max() < 50
    with pytest.raises(FlowjaxError, match="shape of coarse_flow"):
        estimate(*frames, initial_flow=np.zeros((21, 34, 2)))


@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 99))
def test_warm_start_takes_the_nearest_moved_vector(rows, columns, seed):
    flow = np.random.default_rng(seed).normal(0, 2, (rows, columns, 2)).astype(np.float32)
    moved = [
        (x + flow[y, x, 0], y + flow[y, x, 1], flow[y, x]) for y, x in np.ndindex(rows, columns)
    ]
    kept = [point for point in moved if 0 < point[0] < columns and 0 < point[1] < rows]
    result = flowjax.warm_start_flow(flow)
    for y, x in np.ndindex(rows, columns):
        distances = [np.hypot(u - x, v - y) for u, v, _ in kept]
        np.testing.assert_array_equal(result[y, x], kept[np.argmin(distances)][2] if kept else 0)


def test_a_job_beyond_the_hosts_memory_is_refused():
    if jnp.zeros(()).device.platform != "cpu":
        pytest.skip("accelerators report this themselves")
    estimate, frame = random_estimator(correlation="dense"), np.zeros((8640, 15360), np.uint8)
    with pytest.raises(FlowjaxError, match=r"need \d+ GB"):
        estimate(frame, frame)


def test_importing_has_no_side_effects(run_python):
    script = """
import sys, flowjax
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
for name in flowjax.__all__:
    getattr(flowjax, name)
assert not {"torch", "tensorflow"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 3)  # This fails once a device has been touched.
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr
