import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import jax
import pytest

# No test may reach a cloud. Through TensorFlow, epath would go around its own mock.
os.environ |= {"EPATH_USE_TF": "0", "NO_GCE_CHECK": "true"}
jax.config.update("jax_num_cpu_devices", 4)
hypothesis.settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FLOWJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_cache_left_on(monkeypatch):
    """A command that runs in this process turns caches on for all that follows."""
    monkeypatch.setattr("flowjax.traces._folder", None)
    yield
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 1)


@pytest.fixture(scope="session")
def real_data():
    if "FLOWJAX_TEST_DATA" not in os.environ:
        pytest.skip("FLOWJAX_TEST_DATA does not name a folder of real pairs")
    return Path(os.environ["FLOWJAX_TEST_DATA"])


@pytest.fixture(scope="session")
def run_peer():
    """Runs a script of tests/peers in the environment that has PyTorch."""
    if "FLOWJAX_PEER_PYTHON" not in os.environ:
        pytest.skip("FLOWJAX_PEER_PYTHON does not name a Python with torchvision and ptlflow")

    def run(script, *arguments):
        path = Path(__file__).parent / "peers" / script
        subprocess.run([os.environ["FLOWJAX_PEER_PYTHON"], path, *arguments], check=True)

    return run


@pytest.fixture
def run_python():
    """Runs Python in a fresh process, in the repository's root."""

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        root = Path(__file__).parents[1]
        environment = os.environ | {"PYTHONPATH": str(root)}  # For scripts in other folders.
        return subprocess.run(
            command, cwd=root, env=environment, capture_output=True, text=True, check=False
        )

    return run
