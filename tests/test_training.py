import dataclasses
import itertools
import json
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowjax
from flowjax import FlowjaxError
from flowjax.cli import main
from flowjax.losses import sequence_loss
from flowjax.training import Batch, TrainState, load_recipe, train_step
from flowjax.training.logs import Logs
from flowjax.training.optimizer import learning_rate
from flowjax.training.trainer import training_model

from .helpers import random_estimator, random_variables
from .tiny_training import RECIPE, Tiny, logged, own_batch

train = partial(flowjax.train, RECIPE, model=Tiny(), data=own_batch)


@given(st.integers(0, 99))
def test_sequence_loss_equals_numpy_and_ignores_broken_truth(seed):
    rng = np.random.default_rng(seed)
    predictions, truth = rng.normal(0, 9, (3, 2, 4, 5, 2)), rng.normal(0, 250, (2, 4, 5, 2))
    valid = rng.random((2, 4, 5)) < rng.choice([0, 0.7])
    kept = (valid & (np.linalg.norm(truth, axis=-1) < 400))[..., None]
    expected = sum(
        0.7 ** (2 - i) * (kept * abs(p - truth)).mean() for i, p in enumerate(predictions)
    )
    truth[~kept[..., 0]] = rng.choice([np.nan, np.inf, 1e4])
    loss, gradient = jax.value_and_grad(partial(sequence_loss, gamma=0.7))(
        predictions, truth, valid
    )
    assert loss == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(gradient).all()


def test_the_papers_stairs():
    recipe = load_recipe("region-raft-kitti")
    rates = [learning_rate(recipe, jnp.array(step)) for step in (0, 4999, 5000, 49_999)]
    assert rates == pytest.approx([1e-4, 1e-4, 9e-5, 1e-5], rel=1e-5)


def steps(recipe, model, count, variables=None, batch=None):
    state = TrainState.create(recipe, variables or random_variables(model))
    step = jax.jit(partial(train_step, model, recipe))
    for n in range(count):
        state, scalars = step(state, batch or Batch(*own_batch(n)))
        yield state, scalars


def test_accumulation_equals_the_whole_batch():
    model = Tiny(freeze_batch_norm=True)
    whole, parts = (
        list(steps(dataclasses.replace(RECIPE, accumulate=n), model, 3))[-1] for n in (1, 2)
    )
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-6), whole, parts)


def test_averaged_weights_follow_the_trained_ones():
    expected = random_variables(Tiny())["params"]["Conv_0"]["bias"]
    for n, (state, _) in enumerate(
        steps(dataclasses.replace(RECIPE, average_decay=0.2), Tiny(), 4), 1
    ):
        decay = min(0.2, n / (n + 9))
        expected = decay * expected + (1 - decay) * state.variables["params"]["Conv_0"]["bias"]
    np.testing.assert_allclose(
        state.released_variables["params"]["Conv_0"]["bias"], expected, rtol=1e-5
    )


def test_strip_factors_have_their_own_rate_and_ramp_and_recomputing_changes_nothing():
    recipe = load_recipe("quickstart", {"steps": 80, "iterations": 2, "schedule": "stairs"})
    variables = random_variables(training_model(recipe))
    variables["schedule"]["strip_weights"]["gate"] = np.zeros((), np.float32)
    frames = np.random.default_rng(0).random((2, 1, 64, 16, 3), np.float32)
    batch = Batch(*frames, np.ones((1, 64, 16, 2), np.float32))
    history = list(steps(recipe, training_model(recipe), 5, variables, batch))

    gates = [state.variables["schedule"]["strip_weights"]["gate"] for state, _ in history]
    assert gates == [0.25, 0.5, 0.75, 1, 1]
    logits = [state.variables["params"]["strip_weights"]["logits"] for state, _ in history]
    np.testing.assert_array_equal(logits[0], variables["params"]["strip_weights"]["logits"])
    assert jnp.median(abs(logits[1] - logits[0])) > 10 * recipe.learning_rate

    recomputing = training_model(dataclasses.replace(recipe, rematerialise=True))
    ((_, scalars),) = steps(recipe, recomputing, 1, variables, batch)
    assert float(scalars["gradient_norm"]) == pytest.approx(
        float(history[0][1]["gradient_norm"]), rel=1e-4
    )


def test_a_run_on_synthetic_scenes_writes_everything(tmp_path):
    result = train(tmp_path, data=None, validation=["synthetic"], validate_every=4, batch_size=32)
    assert (result.step, result.finished) == (8, True)
    assert list(logged(tmp_path)) == list(range(1, 9))
    assert list(logged(tmp_path, "synthetic/epe")) == [4, 8]
    loaded = flowjax.load(Tiny(), tmp_path)
    np.testing.assert_equal(*jax.device_get([loaded.variables, result.estimator.variables]))
    assert (tmp_path / "best.safetensors").exists()
    events = EventAccumulator(str(tmp_path)).Reload()
    assert {e.step: e.value for e in events.Scalars("loss")} == pytest.approx(logged(tmp_path))
    assert [image.width for image in events.Images("frame, truth, prediction")] == [72, 72]


def test_own_data_is_learned_and_resumes_from_an_iterable(tmp_path):
    def run(folder, **options):
        data = map(own_batch, itertools.count())
        return train(
            tmp_path / folder, data=data, steps=60, save_every=60, learning_rate=0.1, **options
        )

    assert not run("stopped", max_minutes=0).finished
    run("stopped"), run("whole")
    losses = logged(tmp_path / "whole")
    assert logged(tmp_path / "stopped") == losses
    assert losses[60] < losses[1] / 2


def test_a_non_finite_step_is_skipped_and_a_run_of_them_stops(tmp_path):
    model = Tiny()
    frames1, frames2, flow = own_batch(0)
    variables = random_variables(model)
    ((state, _),) = steps(RECIPE, model, 1, variables, Batch(frames1 * np.nan, frames2, flow))
    np.testing.assert_equal(jax.device_get(state.variables), variables)
    assert (state.step, state.skipped) == (1, 1)

    with pytest.raises(FlowjaxError, match="3 steps in a row were not finite"):
        train(tmp_path, learning_rate=1e30, max_skipped=3)
    assert max(logged(tmp_path, "skipped").values()) >= 2
    flowjax.load(model, tmp_path)  # Loading refuses weights that are not finite.


def test_a_changed_recipe_is_refused_with_the_difference(tmp_path):
    train(tmp_path, steps=2)
    before = (tmp_path / "weights.safetensors").read_bytes()
    with pytest.raises(FlowjaxError, match=r"(?s)seed: 0 -> 1.*steps: 2 -> 3"):
        train(tmp_path, steps=3, seed=1)
    assert train(tmp_path, steps=2, log_every=7).finished
    assert (tmp_path / "weights.safetensors").read_bytes() == before

    tuned = train(tmp_path / "next", steps=1, init_weights=tmp_path, learning_rate=1e-9).estimator
    start = flowjax.load(Tiny(), tmp_path).variables["params"]
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-7), tuned.variables["params"], start)


def test_other_peoples_results_are_not_overwritten(tmp_path):
    (tmp_path / "weights.safetensors").write_bytes(b"precious")
    with pytest.raises(FlowjaxError, match="Choose another folder"):
        train(tmp_path)


def test_a_second_trainer_is_refused(tmp_path):
    def data(step):
        with pytest.raises(FlowjaxError, match="Another trainer"):
            train(tmp_path, steps=1)
        return own_batch(step)

    assert train(tmp_path, data=data, steps=1).finished


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 10, "accumulate": 3}, r"multiples of \d+, such as \d+, \d+"),
        ({"data": [own_batch(0)]}, "ran out"),
        ({"data": partial(own_batch, rows=8)}, r"Batch 0: Expected frames, flow and mask for \(4,"),
        ({"validation": ["kitti-2015"]}, "needs ground truth in data_dir"),
    ],
)
def test_bad_setups_are_refused(tmp_path, options, message):
    with pytest.raises(FlowjaxError, match=message):
        train(tmp_path, **options)


def test_the_command_line_trains_weights_that_predict_takes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    start = random_estimator()
    flowjax.save_weights("start.safetensors", start.model, start.variables)
    command = "train quickstart --workdir run --steps=2 --crop 32 40 --batch-size 4 --validation []"
    options = "--model-options.strips 4 --init-weights start.safetensors --dtype bfloat16"
    assert main(f"{command} {options}".split()) == 0
    assert "Step 2 of 2" in capsys.readouterr().out
    assert json.loads((tmp_path / "run/recipe.json").read_text())["crop"] == [32, 40]
    assert flowjax.load(weights="run").model.strips == 4
    flowjax.write_image("a.png", np.zeros((8, 8, 3), np.uint8))
    assert main(["predict", "a.png", "a.png", "--weights", "run", "-o", "a.flo"]) == 0


def test_weights_and_logs_take_bucket_paths(tmp_path):
    """The bucket is a local folder here: `epath`'s file operations are redirected to it."""

    def redirected(original, path, *arguments, **options):
        return original(str(path).replace("gs://", f"{tmp_path}/"), *arguments, **options)

    operations = dict.fromkeys(("open", "exists", "isdir", "makedirs", "stat"), redirected)
    with epath.testing.mock_epath(**operations):
        assert "Mock" in type(epath.Path("gs://bucket")._backend).__name__
        flowjax.save_weights(
            "gs://bucket/run/weights.safetensors", Tiny(), random_variables(Tiny())
        )
        assert flowjax.load(Tiny(), "gs://bucket/run").variables
        logs = Logs("gs://bucket/run", 0)
        for step in (1, 2):
            logs.write(step, {"loss": step / 2}, None)
    assert logged(tmp_path / "bucket/run") == {1: 0.5, 2: 1}


def abstract_step(recipe, mesh):
    """The step, and the shapes of its sharded arguments."""
    model = training_model(recipe)
    state = jax.eval_shape(partial(TrainState.create, recipe), random_variables(model))
    size = recipe.batch_size, *recipe.crop
    shapes = ((*size, 3), "float32"), ((*size, 3), "float32"), ((*size, 2), "float32"), (size, bool)
    split, replicated = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["batch"], []))
    batch = Batch(*(jax.ShapeDtypeStruct(*shape, sharding=split) for shape in shapes))
    state = jax.tree.map(
        lambda s: jax.ShapeDtypeStruct(s.shape, s.dtype, sharding=replicated), state
    )
    return jax.jit(partial(train_step, model, recipe), out_shardings=replicated), state, batch


def test_the_full_size_step_lowers_for_a_tpu_pod():
    recipe = load_recipe("raft-chairs-pod", {"model": "region-raft"})
    step, *arguments = abstract_step(recipe, AbstractMesh((256,), ("batch",), (AxisType.Auto,)))
    exported = jax.export.export(step, platforms=["tpu"])(*arguments)
    assert (exported.nr_devices, exported.platforms) == (256, ("tpu",))


def check_exchanges(**fields):
    """Runs in a process with 8 devices."""
    recipe = load_recipe("raft-chairs", {"model": "region-raft", **fields})
    step, state, batch = abstract_step(recipe, jax.sharding.Mesh(jax.devices(), ("batch",)))
    program = step.lower(state, batch).compile().as_text()
    assert not re.search("all-gather|all-to-all|collective-permute|reduce-scatter", program)
    results = " ".join(re.findall(r"= (.*) all-reduce(?:-start)?\(", program))
    shapes = [json.loads(shape) for shape in re.findall(r"\[[\d,]*\]", results)]
    reduced = sum(np.prod(shape, dtype=int) for shape in shapes)
    weights = sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"]))
    # The CPU sums kernel gradients in Winograd's form, which is up to four times their size.
    assert weights <= reduced < 4 * weights, (reduced, weights)
    spatial = {side // stride for side in recipe.crop for stride in (1, 2, 4, 8)} | {46 * 62}
    strip_gradient = [8, 46]  # By strip and row, on its way to the factors.
    assert not [shape for shape in shapes if spatial & set(shape) and shape != strip_gradient]


@pytest.mark.parametrize(
    "fields", ["batch_size=8", pytest.param("batch_size=16, accumulate=2", marks=pytest.mark.slow)]
)
def test_devices_exchange_only_gradients_statistics_and_scalars(run_python, fields):
    setup = "import jax; jax.config.update('jax_num_cpu_devices', 8); "
    setup += "jax.config.update('jax_platforms', 'cpu'); from tests.test_training import *"
    result = run_python("-c", f"{setup}; check_exchanges({fields})")
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_run_folder_of_version_0_1_resumes(tmp_path):
    """That version's recipe.json lacks the later fields."""
    data = [{"dataset": "pairs"}]
    assert not train(tmp_path, steps=50, max_minutes=0).finished
    stored = json.loads((tmp_path / "recipe.json").read_text())
    for name in ("correlation", "level_by_level", "colour_style"):
        del stored[name]
    for name in ("travel", "tones", "bars", "shadows", "longest_streak"):
        del stored["synthetic"][name]
    source = {"weight": 1.0, "split": None, "scale": [-0.2, 0.5], "flip": True, "erase": 0.5}
    (tmp_path / "recipe.json").write_text(json.dumps(stored | {"data": [data[0] | source]}))
    with pytest.raises(FlowjaxError, match="colour_style: raft -> spynet"):
        train(tmp_path, steps=50, colour_style="spynet")
    recipe = load_recipe(RECIPE, {"data": data, "steps": 50})
    assert flowjax.train(recipe, tmp_path, model=Tiny(), data=own_batch).finished
