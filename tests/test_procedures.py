"""Scale, cascade, both directions and streaming, through the estimator."""

import dataclasses
import gc
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import flowjax
from flowjax import FlowjaxError, ops
from flowjax.inference.procedure import Procedure
from flowjax.models import FlowModel, FlowOutput, create

from .helpers import mean_distance, moved_frames, random_estimator, write_own_pairs

FRAMES = moved_frames(4, 43, 61)


@pytest.fixture(scope="module")
def estimate():
    return random_estimator()


def test_a_video_equals_its_pairs_though_the_buffer_is_reused(estimate):
    def camera():
        buffer = np.empty_like(FRAMES[0])
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer

    pairs = [estimate(*pair) for pair in itertools.pairwise(FRAMES)]
    assert mean_distance(list(estimate.video(camera())), pairs) < 1e-5
    assert mean_distance(pairs[0], pairs[1]) > 0.01
    assert list(estimate.video(FRAMES[:1])) == list(estimate.video([])) == []
    assert isinstance(next(estimate.video(map(jnp.asarray, FRAMES))), jax.Array)


def test_a_warm_start_equals_the_chain_of_pairs(estimate):
    start = None
    for flow, pair in zip(
        estimate.video(FRAMES, warm_start=True), itertools.pairwise(FRAMES), strict=True
    ):
        output = estimate.run(*pair, initial_flow=start)
        assert mean_distance(flow, output.flow) < 1e-4
        start = flowjax.warm_start_flow(output.coarse_flow)
    assert mean_distance(flow, estimate(*pair)) > 0.01


def test_both_ways_equals_two_calls(estimate):
    forward, backward = estimate(*FRAMES[:2]), estimate(*FRAMES[1::-1])
    for result in estimate.both_ways(*FRAMES[:2]), next(estimate.video(FRAMES, both_ways=True)):
        assert mean_distance(result[:2], [forward, backward]) < 1e-4
        np.testing.assert_array_equal(result.forward_occluded, ops.occlusion(*result[:2]))
        np.testing.assert_array_equal(result.backward_occluded, ops.occlusion(*result[1::-1]))


def test_each_frame_is_encoded_once():
    encoded = []

    class Counting(FlowModel):
        def frame_features(self, *frames, train):
            for batch in frames:
                jax.debug.callback(lambda x: encoded.append(x), batch[0, 0, 0])
            return frames

        @nn.compact
        def estimate(self, first, second, initial_flow, *, all_predictions, train):
            return FlowOutput((first - second)[..., :2])

    estimate = flowjax.Estimator(Counting(), {})
    assert len(list(estimate.video(FRAMES, both_ways=True))) == 3
    estimate.both_ways(*FRAMES[:2])
    jax.effects_barrier()
    assert len(encoded) == 4 + 2


def test_a_model_without_weights_runs_on_the_default_device():
    class Difference(FlowModel):
        def estimate(self, first, second, initial_flow, *, all_predictions, train):
            return FlowOutput((first - second)[..., :2])

    for device in jax.local_devices():
        with jax.default_device(device):
            (output,) = flowjax.Estimator(Difference(), {}).start(*FRAMES[:2]).outputs
        assert output.flow.devices() == {device}


def test_a_long_video_is_read_lazily_and_holds_no_more_arrays(estimate):
    drawn, counts = itertools.count(), []
    frames = (FRAMES[next(drawn) % 4] for _ in itertools.repeat(None))
    for number, _ in zip(range(300), estimate.video(frames, warm_start=True), strict=False):
        if number in (9, 299):
            gc.collect()
            counts.append(len(jax.live_arrays()))
    assert next(drawn) == 301
    assert counts[1] <= counts[0]


def test_a_frame_of_another_size_is_named(estimate):
    with pytest.raises(FlowjaxError, match=r"Frames 1 and 2: .* 43x61 and 42x61"):
        list(estimate.video([*FRAMES[:2], FRAMES[2][1:]]))


def test_scale_resizes_the_frames_and_the_flow_back(estimate):
    scaled = dataclasses.replace(estimate, scale=0.6)
    small = [np.asarray(ops.resize(frame / 255, (26, 37))) for frame in FRAMES[:2]]
    expected = ops.resize_flow(estimate(*small), (43, 61))
    assert mean_distance(scaled(*FRAMES[:2]), expected) < 1e-3
    assert mean_distance(next(scaled.video(FRAMES)), expected) < 1e-3


def test_a_cascade_starts_from_the_flow_of_halved_frames(estimate):
    cascade, padding = (
        dataclasses.replace(estimate, cascade=True),
        estimate.model.padding_for(43, 61),
    )
    small = [ops.halve(padding.pad(frame) / 255) for frame in FRAMES[:2]]
    start = np.asarray(ops.resize_flow(estimate(*small), (6, 8)))
    expected = estimate(*FRAMES[:2], initial_flow=start)
    assert mean_distance(cascade(*FRAMES[:2]), expected) < 1e-3
    assert mean_distance(next(cascade.video(FRAMES)), expected) < 1e-3
    assert mean_distance(estimate(*FRAMES[:2]), expected) > 0.1


@pytest.mark.parametrize(("size", "expected"), [((720, 1280), False), ((1080, 1920), True)])
def test_the_cascade_is_the_default_on_large_frames(estimate, size, expected):
    frame = jax.ShapeDtypeStruct((*size, 3), np.uint8)
    (views,) = jax.eval_shape(estimate.procedure.encode, estimate.variables, frame)
    assert (views.coarse is not None) == expected


def test_evaluation_uses_and_records_only_what_was_asked_for(estimate, tmp_path, monkeypatch):
    monkeypatch.setattr("flowjax.inference.procedure._CASCADE_ABOVE_PIXELS", 0)
    write_own_pairs(tmp_path, 1)
    plain, chosen = (
        flowjax.evaluate(dataclasses.replace(estimate, **options), "pairs", tmp_path)["pairs"]
        for options in ({}, {"cascade": True, "scale": 0.5})
    )
    assert (plain.protocol["cascade"], plain.protocol["scale"]) == (False, 1)
    assert (chosen.protocol["cascade"], chosen.protocol["scale"]) == (True, 0.5)
    assert plain.metrics["epe"] != chosen.metrics["epe"]


@pytest.mark.parametrize("options", [{"scale": 0}, {"scale": np.nan}, {"cascade": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(FlowjaxError, match="must be"):
        Procedure(create("raft"), **options)
