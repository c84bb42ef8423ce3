import collections

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowjax.data.colour import jitter_colours, jitter_like_spynet
from flowjax.data.geometry import Sample, View, apply_view, draw_view, erase
from flowjax.data.sampling import Sampler

from .helpers import texture, warp_back

seeds = st.integers(0, 2**16)


def analytic_sample(height, width):
    """A smooth pattern under a flow that differs everywhere."""
    y, x = np.indices((height, width))
    flow = np.dstack([4 + 0.05 * x - 0.03 * y, -3 + 0.04 * x + 0.02 * y]).astype(np.float32)

    def pattern(x, y):
        waves = np.dstack([np.sin(x / 5), np.sin(y / 5), np.sin((x + y) / 7)])
        return np.rint(128 + 100 * waves).astype(np.uint8)

    frame1 = pattern(x + flow[..., 0], y + flow[..., 1])
    return Sample(frame1, pattern(x, y), flow, np.ones((height, width), bool))


@settings(max_examples=120)
@given(seeds, st.booleans(), st.sampled_from([1, 0.8]), st.sampled_from([(48, 64), (90, 100)]))
def test_warping_frame_2_by_the_flow_gives_frame_1(seed, sparse, density, crop):
    rng = np.random.default_rng(seed)
    sample = analytic_sample(70, 110)
    valid = rng.random((70, 110)) < density
    sample = sample._replace(
        flow=np.where(valid[..., None], sample.flow, np.float32(1e4)), valid=valid
    )
    view = draw_view(rng, (70, 110), crop, log2_scale=(-0.5, 1), flip=True, sparse=sparse)
    result = apply_view(sample, view, crop, sparse=sparse)

    warped, inside = warp_back(result.frame2, result.flow)
    assert result.flow.shape == (*crop, 2) and abs(result.flow).max() < 50
    assert (inside & result.valid).mean() > 0.08
    assert abs(warped - result.frame1)[inside & result.valid].mean() < 1
    assert not result.flow[~result.valid].any()


@settings(max_examples=40)
@given(seeds, st.booleans(), st.sampled_from([(0, True), (17, False), (90, True)]))
def test_rotated_and_padded_views_keep_flow_true_and_mark_the_outside(seed, sparse, kind):
    options = {"flip": True, "sparse": sparse, "stretch": False, "rotate": kind[0], "pad": kind[1]}
    view = draw_view(
        np.random.default_rng(seed), (70, 110), (90, 100), log2_scale=(0, 0.2), **options
    )
    result = apply_view(analytic_sample(70, 110), view, (90, 100), sparse=sparse)
    shown = result.frame2.any(axis=-1)
    warped, inside = warp_back(result.frame2, result.flow)
    seen = inside & result.valid & (warp_back(shown[..., None], result.flow)[0][..., 0] > 0.999)
    assert seen.mean() > 0.3
    assert abs(warped - result.frame1)[seen].mean() < 1.2
    assert not result.valid[~shown].any()
    assert (abs(view.scale) < 1.16).all() == kind[1]
    assert 0 < abs(np.degrees(view.angle)) <= kind[0] or view.angle == kind[0] == 0
    assert not (kind == (0, True) and shown[-1].any())


def test_spynets_colours_are_shared_but_its_noise_is_not():
    frames = np.stack([texture(20, 30) / np.float32(255)] * 2)
    keys = jax.random.split(jax.random.key(0), 200)
    results = np.asarray(jax.jit(jax.vmap(jitter_like_spynet, (0, None)))(keys, frames))
    difference = results[:, 0] - results[:, 1]
    assert abs(difference.mean(axis=(1, 2, 3))).max() < 0.01
    assert difference.std() == pytest.approx(0.1 / 6**0.5, rel=0.2)
    brightness = results.mean(axis=(1, 2, 3, 4)) / (frames.mean() + 0.05)
    np.testing.assert_allclose(np.percentile(brightness, [10, 90]), [0.68, 1.32], atol=0.06)


@given(seeds, st.booleans())
def test_a_view_never_leaves_the_frame(seed, sparse):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(20, 200, 2))
    view = draw_view(rng, size, (60, 80), log2_scale=(-1, 1), flip=True, sparse=sparse)
    corners = (np.array([(-0.5, -0.5), (79.5, 59.5)]) - view.shift) / view.scale
    assert (corners > -0.501).all() and (corners < np.array(size[::-1]) - 0.499).all()


@pytest.mark.parametrize(
    ("sparse", "flip", "expected"),
    [(False, True, (0.5, 0.1)), (True, True, (0.5, 0)), (False, False, (0, 0))],
)
def test_the_chances_of_each_transform(sparse, flip, expected):
    rng = np.random.default_rng(0)
    options = {"log2_scale": (0.2, 1), "flip": flip, "sparse": sparse}
    scales = np.array([draw_view(rng, (900, 900), (9, 9), **options).scale for _ in range(2000)])
    np.testing.assert_allclose((scales < 0).mean(axis=0), expected, atol=0.03)
    assert (abs(scales) == 1).all(axis=1).mean() == pytest.approx(0.2, abs=0.03)
    stretched = abs(scales[:, 0]) != abs(scales[:, 1])
    assert stretched.mean() == pytest.approx(0 if sparse else 0.64, abs=0.03)


def test_sparse_flow_keeps_its_first_row_and_column_and_scales():
    sample = analytic_sample(6, 8)
    same = apply_view(sample, View(np.ones(2), np.zeros(2)), (6, 8), sparse=True)
    np.testing.assert_equal(tuple(same), tuple(sample))
    halved = apply_view(sample, View(np.full(2, 0.5), np.full(2, -0.25)), (3, 4), sparse=True)
    assert halved.valid.all()
    np.testing.assert_allclose(halved.flow, sample.flow[::2, ::2] / 2, atol=0.05)


@given(seeds)
def test_the_eraser_paints_boxes_of_the_mean_colour_on_a_copy(seed):
    frame = texture(300, 400)
    erased = erase(np.random.default_rng(seed), frame)
    changed = (erased != frame).any(axis=-1)
    assert 0 < changed.sum() <= 2 * 99**2
    assert (erased[changed] == np.rint(frame.mean(axis=(0, 1)))).all()


@pytest.mark.parametrize(("sparse", "apart", "limit"), [(False, 0.2, 0.4), (True, 0, 0.3)])
def test_colour_jitter_is_joint_or_not_and_within_its_range(sparse, apart, limit):
    frames = np.full((2, 2, 2, 3), 0.5, np.float32)  # Only brightness changes an even grey.
    keys = jax.random.split(jax.random.key(0), 1000)
    results = jax.jit(jax.vmap(lambda key: jitter_colours(key, frames, sparse)))(keys)[
        :, :, 0, 0, 0
    ]
    assert (abs(results[:, 0] - results[:, 1]) > 1e-5).mean() == pytest.approx(apart, abs=0.04)
    extremes = 2 * results.min(), 2 * results.max()
    assert extremes == pytest.approx((1 - limit, 1 + limit), abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 40), st.floats(1, 9)), min_size=1, max_size=3), seeds)
def test_mixtures_follow_their_weights_and_visit_every_pair_once_per_epoch(sources, seed):
    sizes, weights = zip(*sources, strict=True)
    sampler, drawn = Sampler(sizes, weights, seed), collections.defaultdict(list)
    for position in range(11_000):  # Past the end of a period.
        source, index = sampler[position]
        drawn[source].append(index)
    for source, size in enumerate(sizes):
        assert len(drawn[source]) / 11_000 == pytest.approx(
            weights[source] / sum(weights), abs=1e-3
        )
        epochs = np.reshape(drawn[source][: len(drawn[source]) // size * size], (-1, size))
        assert (np.sort(epochs) == np.arange(size)).all()
        assert size < 5 or len(np.unique(epochs, axis=0)) > 1
