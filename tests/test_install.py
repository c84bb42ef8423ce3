"""The package as users get it, outside the checkout. A git URL gives the last commit."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import flowjax
from flowjax.training.recipe_files import CONFIGS
from flowjax.weights import BUNDLED

from .helpers import write_own_pairs

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None, succeeds=True):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds, result.stderr
    return result


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_types_recipes_and_weights(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert "flowjax/py.typed" in names
    assert {f"flowjax/configs/{path.name}" for path in CONFIGS.glob("*.toml")} <= names
    assert {f"flowjax/weights/{name}.safetensors" for name in BUNDLED} <= names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("newest", "installer", "source"),
    # Any two of the three choices meet once.
    [(False, "pip", "wheel"), (False, "uv", "git"), (True, "pip", "git"), (True, "uv", "wheel")],
)
def test_the_installed_commands_run(wheel, tmp_path, newest, installer, source):
    if newest and "FLOWJAX_NEWEST_PYTHON" not in os.environ:
        pytest.skip("FLOWJAX_NEWEST_PYTHON does not name a Python")
    python = os.environ["FLOWJAX_NEWEST_PYTHON"] if newest else sys.executable
    run(python, "-m", "venv", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/flowjax"
    package = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    if installer == "pip":
        run(python, "-m", "pip", "install", "--no-compile", package)
    else:
        run(find_uv_bin(), "pip", "install", "--python", python, package)

    folder = write_own_pairs(tmp_path / "work", 2)
    run(command, "predict", "1_img1.png", "1_img2.png", "-o", "f.flo", cwd=folder)
    assert abs(flowjax.read_flow(folder / "f.flo")[0] - 1).mean() < 0.2
    run(command, "train", "quickstart", "--workdir", "run", "--steps", "2", cwd=folder)
    data = "--dataset", "pairs", "--data-dir", "."
    run(command, "eval", "--weights", "run", *data, "--json", "r.json", cwd=folder)
    assert json.loads((folder / "r.json").read_text())["pairs"]["pairs"] == 2
    refusal = run(command, "prepare", "pairs", *data[2:], "-o", "out", cwd=folder, succeeds=False)
    assert 'pip install "importlib-resources"' in refusal.stderr
