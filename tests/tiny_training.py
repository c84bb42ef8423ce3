"""A model that compiles in a moment, and a script that trains it in a process of its own.

Usage: python -m tests.tiny_training SETTINGS, a JSON object of `main`'s arguments.
"""

import dataclasses
import json
import os
import resource
import signal
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import flowjax
from flowjax import hosts
from flowjax.models import FlowModel, FlowOutput
from flowjax.training import DataSource, Recipe, SceneOptions

RECIPE = Recipe(
    crop=(16, 24),
    synthetic=SceneOptions(objects=1, small_objects=0, max_motion=4, effects=False),
    colour_jitter=False,
    steps=8,
    batch_size=4,
    learning_rate=1e-2,
    log_every=1,
    save_every=2,
)


class Tiny(FlowModel):
    freeze_batch_norm: bool = False

    @nn.compact
    def estimate(self, frames1, frames2, initial_flow, *, all_predictions, train):
        learning = train and not self.freeze_batch_norm
        x = jnp.concatenate([frames1, frames2], axis=-1)
        # A bias before the norm has only rounding as its gradient, and Adam would follow that.
        x = flowjax.layers.Conv(8, 3, use_bias=False, name="hidden")(x)
        x = nn.BatchNorm(use_running_average=not learning, momentum=0.9)(x)
        return FlowOutput(flowjax.layers.Conv(2, 1)(nn.relu(x)))


def own_batch(step, rows=4):
    rng = np.random.default_rng(step)
    frames = rng.random((2, rows, 16, 24, 3), np.float32)
    return *frames, 3 * (frames[0] - frames[1])[..., :2]


def logged(workdir, name="loss"):
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return {row["step"]: row[name] for row in rows if name in row}


def keep_gloo_on_loopback():
    # Gloo would listen wherever the host's name resolves to, and JAX has no option for that.
    from jaxlib import _jax

    make = _jax.make_gloo_tcp_collectives
    _jax.make_gloo_tcp_collectives = lambda **options: make(**options, hostname="127.0.0.1")


def main(workdir, fields, devices=1, host=None, send=None, kill_in_save=None, max_file_bytes=None):
    """`send` is a signal, and the number of checks for a stop after which it comes."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    if host:
        keep_gloo_on_loopback()
        hosts.join(f"127.0.0.1:{host[0]}", 2, host[1])
    if send:
        from flowjax.training.loop import Loop

        check, steps = Loop._check, iter(range(10**6))

        def check_and_signal(loop, scalars):
            if next(steps) == send[1]:
                os.kill(os.getpid(), send[0])
            return check(loop, scalars)

        Loop._check = check_and_signal
    if kill_in_save:
        rename = os.rename

        def kill_before_commit(source, target, **options):
            if os.fspath(target).endswith(f"checkpoints/{kill_in_save}"):
                os.kill(os.getpid(), signal.SIGKILL)
            rename(source, target, **options)

        os.rename = kill_before_commit
    if max_file_bytes:  # Writes past it fail, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        recipe = dataclasses.replace(RECIPE, data=(DataSource("pairs"),))
        result = flowjax.train(recipe, workdir, model=Tiny(), **fields)
    except (flowjax.FlowjaxError, OSError) as error:
        sys.exit(f"refused: {error}")
    print(json.dumps({"step": result.step}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
