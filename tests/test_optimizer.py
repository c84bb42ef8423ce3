"""Muon, and the loss on the correlation itself."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

import flowjax
from flowjax import FlowjaxError
from flowjax.losses import matching_loss
from flowjax.training import Batch, TrainState, load_recipe, train_step
from flowjax.training.optimizer import make_optimizer
from flowjax.training.trainer import training_model

from .helpers import normal, random_variables
from .tiny_training import RECIPE, Tiny, logged, own_batch

MUON = dataclasses.replace(RECIPE, optimizer="muon", weight_decay=0)


def test_muon_evens_out_a_kernels_singular_values_and_leaves_biases_to_adam():
    kernel, bias = normal(0, (3, 3, 4, 6), (6,))
    gradients = {"kernel": kernel * np.geomspace(1, 30, 6, dtype=np.float32), "bias": bias}
    optimizer = make_optimizer(MUON)
    updates, _ = optimizer.update(gradients, optimizer.init(gradients), gradients)
    left, _, right = np.linalg.svd(gradients["kernel"].reshape(36, 6), full_matrices=False)
    rotated = left.T @ updates["kernel"].reshape(36, 6) @ right.T
    np.testing.assert_allclose(rotated, 10 * np.eye(6), atol=3.5)
    np.testing.assert_allclose(updates["bias"], np.sign(bias), atol=1e-3)


def test_a_run_with_muon_learns_its_kernels_and_resumes(tmp_path):
    def run(folder, **options):
        return flowjax.train(
            MUON, tmp_path / folder, model=Tiny(), data=own_batch, steps=40, **options
        )

    assert not run("stopped", max_minutes=0).finished
    run("stopped"), run("whole")
    losses = logged(tmp_path / "whole")
    assert logged(tmp_path / "stopped") == losses
    assert losses[40] < losses[1] / 2


@given(st.integers(0, 99))
def test_matching_loss_equals_numpy_and_ignores_broken_truth(seed):
    first, second, truth = normal(seed, (2, 3, 5, 4), (2, 3, 5, 4), (2, 3, 5, 2))
    valid = np.random.default_rng(seed).random((2, 3, 5)) < 0.8
    terms = []
    for n, y, x in np.argwhere(valid):
        target = np.array([[y], [x]]) + truth[n, y, x, ::-1, None]
        if (target >= 0).all() and (target <= [[2], [4]]).all():
            surprise = -special.log_softmax(second[n] @ first[n, y, x] / 2)
            terms.append(ndimage.map_coordinates(surprise, target, order=1))
    truth[~valid] = np.nan
    loss, gradient = jax.value_and_grad(matching_loss)(first, second, truth, valid)
    assert float(loss) == pytest.approx(np.mean(terms), rel=1e-4)
    assert np.isfinite(gradient).all()


def test_the_step_adds_the_matching_loss_of_the_models_own_features():
    recipe = load_recipe("quickstart", {"iterations": 1, "matching_weight": 3})
    model = training_model(recipe)
    variables = random_variables(model)
    frames = np.random.default_rng(0).random((2, 1, 24, 32, 3), np.float32)
    flow = 8 * normal(0, (1, 24, 32, 2))[0]

    @jax.jit
    def losses():
        state, batch = TrainState.create(recipe, variables), Batch(*frames, flow)
        recipes = recipe, dataclasses.replace(recipe, matching_weight=0)
        both, plain = (train_step(model, r, state, batch)[1]["loss"] for r in recipes)
        maps = (
            f.features.features for f in model.apply(variables, *frames, method="encode_frames")
        )
        return both - plain, matching_loss(*maps, flow[:, ::8, ::8] / 8, np.ones((1, 3, 4), bool))

    added, expected = map(float, losses())
    assert added == pytest.approx(3 * expected, rel=1e-3)
    with pytest.raises(FlowjaxError, match="is for the RAFTs"):
        training_model(dataclasses.replace(recipe, model="spynet"))
