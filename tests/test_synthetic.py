import jax
import numpy as np
import pytest
from scipy import ndimage

from flowjax import FlowjaxError
from flowjax.data.synthetic import Scene, SceneOptions, generate_scene

from .helpers import warp_back


def scenes(count, size, options):
    generate = jax.jit(lambda key: generate_scene(key, *size, options))
    made = [generate(jax.random.key(seed)) for seed in range(count)]
    return Scene(*(np.stack(field) for field in zip(*made, strict=True)))


@pytest.fixture(scope="module")
def plain():
    return scenes(40, (96, 128), SceneOptions(max_motion=48, effects=False))


def mismatch(scene, offset=(0, 0)):
    return abs(warp_back(scene.frame2, scene.flow + offset)[0] - scene.frame1).mean(axis=-1)


def test_flow_is_exact_on_visible_pixels(plain):
    for scene in map(Scene._make, zip(*plain, strict=True)):
        visible = ~ndimage.binary_dilation(scene.occluded)
        error = mismatch(scene)[visible].mean()
        assert error < 5  # Grey levels: what bilinear sampling loses of the finest textures.
        for offset in ((0.4, 0), (-0.4, 0), (0, 0.4), (0, -0.4)):
            assert error < mismatch(scene, offset)[visible].mean()


def test_occlusion_marks_the_pixels_without_a_match(plain):
    each = [Scene._make(fields) for fields in zip(*plain, strict=True)]
    errors = np.stack([mismatch(scene) for scene in each])
    inside = np.stack([warp_back(scene.frame2, scene.flow)[1] for scene in each])
    assert plain.occluded[~inside].mean() > 0.999
    assert np.median(errors[plain.occluded & inside]) > 20
    assert (errors[~plain.occluded] > 30).mean() < 0.02  # Soft edges mix two layers.


def test_default_scenes_span_all_speeds_and_stay_recognisable():
    made = scenes(48, (368, 496), SceneOptions())
    speeds = np.linalg.norm(made.flow, axis=-1)
    medians = np.median(speeds, axis=(1, 2))
    assert medians.min() < 0.5 and medians.max() > 40
    assert 200 < speeds.max() < 600
    assert np.median(made.frame1.std(axis=(1, 2, 3))) > 25
    fast = Scene._make(field[medians.argmax()] for field in made)
    visible = ~fast.occluded
    assert mismatch(fast)[visible].mean() < mismatch(fast, -fast.flow)[visible].mean() / 2


def test_a_scene_depends_on_its_key_alone(plain):
    options = SceneOptions(max_motion=48, effects=False)
    keys = jax.vmap(jax.random.key)(np.array([7, 3]))
    batch = jax.jit(jax.vmap(lambda key: generate_scene(key, 96, 128, options)))(keys)
    assert abs(batch.flow - plain.flow[[7, 3]]).mean() < 1e-3
    assert abs(batch.frame2 - plain.frame2[[7, 3]].astype(float)).mean() < 0.1


def test_a_travelling_camera_has_exact_flow_that_grows_towards_the_ground():
    made = scenes(24, (64, 160), SceneOptions(4, 0, 1, 48, effects=False, travel=1, tones=True))
    for scene in map(Scene._make, zip(*made, strict=True)):
        visible = ~ndimage.binary_dilation(scene.occluded)
        assert mismatch(scene)[visible].mean() < mismatch(scene, (0.5, 0.5))[visible].mean()
    speeds = np.linalg.norm(made.flow, axis=-1)
    assert np.median(speeds[:, -8:]) > 2 * np.median(speeds[:, :8])
    assert np.median(np.diff(made.flow[:, -1, :, 0])) > 0  # The ground spreads as it nears.
    grey = np.ptp(made.frame1, axis=-1).max(axis=(1, 2)) == 0
    assert 0 < grey.mean() < 0.5


def test_bars_repeat():
    made = scenes(8, (128, 128), SceneOptions(0, 0, effects=False, bars=1))
    grey = made.frame1.mean(axis=-1)
    power = abs(np.fft.rfft2(grey - grey.mean(axis=(1, 2), keepdims=True))) ** 2
    rows, columns = np.meshgrid(np.fft.fftfreq(128), np.fft.rfftfreq(128), indexing="ij")
    band = power[:, np.hypot(rows, columns) > 1 / 50]
    assert np.median(np.sort(band)[:, -4:].sum(axis=1) / band.sum(axis=1)) > 0.5


def test_a_shadow_darkens_the_frames_and_leaves_the_flow(plain):
    shaded = scenes(8, (96, 128), SceneOptions(max_motion=48, effects=False, shadows=1))
    np.testing.assert_allclose(shaded.flow, plain.flow[:8], atol=1e-3)
    darker1, darker2 = (
        lit[:8] - dark.astype(int) for lit, dark in zip(plain[:2], shaded[:2], strict=True)
    )
    assert darker1.min() >= -1 and 0.01 < (darker1 > 10).mean() < 0.6
    assert ((darker1 > 10) != (darker2 > 10)).mean() > 0.002  # It moves.


def test_longer_streaks_blur_fast_scenes_more():
    short, long = (
        scenes(12, (64, 96), SceneOptions(0, 0, 200, 200, longest_streak=n)).frame1.astype(float)
        for n in (1, 56)
    )
    ratios = np.diff(long, axis=2).std(axis=(1, 2, 3)) / np.diff(short, axis=2).std(axis=(1, 2, 3))
    assert ratios.min() < 0.9 and ratios.max() == pytest.approx(1, abs=0.02)


def test_travel_needs_a_ground():
    with pytest.raises(FlowjaxError, match="needs an object"):
        SceneOptions(objects=0, travel=0.5)
