import jax
import numpy as np
import pytest

import flowjax
from flowjax.cli import main
from flowjax.models import MODELS

from .helpers import mean_distance, moved_pair, random_estimator

WITHOUT_FLOWJAX = """
import pathlib, sys
sys.modules["flowjax"] = sys.modules["flax"] = None  # Importing either is now an error.
import jax, numpy as np
folder = pathlib.Path(sys.argv[1])
exported = jax.export.deserialize(bytearray((folder / "model.stablehlo").read_bytes()))
assert exported.platforms == ("cpu", "cuda", "tpu")
frames = np.load(folder / "frames.npy")
flows = exported.call(*frames[:, :1]), exported.call(*frames[:, 1:])
np.save(folder / "flow.npy", np.vstack(flows))
"""


def test_the_file_runs_any_batch_without_flowjax(tmp_path, run_python):
    weights = "region-raft-small-synthetic"
    command = f"export --weights {weights} --iterations 3 --size 130 141 -o".split()
    assert main([*command, str(tmp_path / "model.stablehlo")]) == 0
    pairs = [moved_pair(130, 141, seed) for seed in range(4)]
    np.save(tmp_path / "frames.npy", np.stack(pairs, axis=1))
    result = run_python("-c", WITHOUT_FLOWJAX, tmp_path)
    assert result.returncode == 0, result.stderr
    estimate = flowjax.load(weights=weights, iterations=3, dtype="float32")
    assert mean_distance(np.load(tmp_path / "flow.npy"), [estimate(*p) for p in pairs]) < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_every_model_exports_with_a_variable_batch(name):
    (flow,) = flowjax.export(random_estimator(name), 1080, 1920).out_avals
    assert jax.export.is_symbolic_dim(flow.shape[0])
    assert flow.shape[1:] == (1080, 1920, 2)


@pytest.mark.parametrize(
    ("name", "options"), [("raft-small", {"correlation": "tiled"}), ("s2f", {})]
)
def test_loops_that_depend_on_the_frames_run_for_a_batch(name, options):
    estimate = random_estimator(name, 1, **options)
    frames = np.stack([moved_pair(40, 48, seed) for seed in range(2)], axis=1) / np.float32(255)
    flows = flowjax.export(estimate, 40, 48, frame_type="float32").call(*frames)
    assert mean_distance(flows, estimate(*frames)) < 1e-3


@pytest.mark.parametrize(("size", "message"), [((0, 8), "1 or more"), ((10**5, 10**5), "limit")])
def test_bad_sizes_are_refused(size, message):
    with pytest.raises(flowjax.FlowjaxError, match=message):
        flowjax.export(random_estimator(), *size)
