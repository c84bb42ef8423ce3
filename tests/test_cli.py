import numpy as np
import pytest

import flowjax
from flowjax.cli import main
from flowjax.data import DATASETS
from flowjax.weights import BUNDLED, CHECKPOINTS

from .helpers import moved_pair, random_estimator

PREDICT = "predict a.png b.png --weights w.safetensors"


@pytest.fixture
def estimate(tmp_path, monkeypatch):
    """Fills the working folder with inputs."""
    monkeypatch.chdir(tmp_path)
    estimate = random_estimator()
    flowjax.save_weights("w.safetensors", estimate.model, estimate.variables)
    for name, frame in zip(("a.png", "b.png"), moved_pair(21, 34), strict=True):
        flowjax.write_image(name, frame)
    flowjax.write_image("small.png", moved_pair(9, 9)[0])
    (tmp_path / "empty.png").touch()
    return estimate


def test_the_extension_picks_numbers_or_a_picture(estimate):
    expected = estimate(*moved_pair(21, 34))
    assert main(f"{PREDICT} -o new/f.FLO -o f.npy -o f.png".split()) == 0
    assert main(f"{PREDICT} -o kitti.png --kitti".split()) == 0
    np.testing.assert_allclose(flowjax.read_flow("new/f.FLO")[0], expected, atol=1e-4)
    np.testing.assert_allclose(flowjax.read_flow("kitti.png")[0], expected, atol=0.01)
    picture = flowjax.flow_to_color(np.load("f.npy"))
    np.testing.assert_array_equal(flowjax.read_image("f.png"), picture)


def test_convert_writes_a_file_that_knows_its_model(estimate):
    command = "convert w.safetensors -o r.safetensors --model region-raft-small"
    assert main(f"{command} --option strips=4 --option fine-flow=False".split()) == 0
    model = flowjax.load(weights="r.safetensors").model
    assert model == flowjax.models.create("region-raft-small", strips=4, fine_flow=False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict a.png small.png -o f.flo", "a.png and small.png: The two frames differ in size"),
        ("predict a.png empty.png -o f.flo", "empty.png: Cannot read an image: the file is empty"),
        ("predict a.png absent.png -o f.flo", "absent.png: No such file"),
        (f"{PREDICT} -o b.png", "b.png is also an input"),
        (f"{PREDICT} -o a.png/f.flo", "Cannot write a file"),
        (f"{PREDICT} -o f.flow", "Did you mean '.flo'"),
        (f"{PREDICT} -o f.flo --kitti", "--kitti needs"),
        (f"{PREDICT} -o f.flo -o f.png --max-flow 0", "above 0"),
        (f"{PREDICT} -o f.flo --model rafts-small", "Did you mean 'raft-small'"),
        (f"{PREDICT} -o f.flo --model raft", "weights of raft-small, not of raft"),
        (f"{PREDICT} -o f.flo --iterations 0", "1 or more"),
        ("predict a.png b.png -o f.flo --weights a.png", "a.png: Cannot read weights"),
        ("convert w.safetensors -o w.safetensors", "also an input"),
        (
            "eval --weights w.safetensors --dataset sintel-final --data-dir . --json r.json",
            "Found: a.png",
        ),
        ("eval --weights w.safetensors --dataset sintl-final --data-dir .", "mean 'sintel-final'"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(
    estimate, tmp_path, capsys, command, message
):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(command.split()) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("flowjax: error: ")
    assert message in printed.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("suffix", ["png", "jpg", "ppm", "tif"])
def test_the_decoder_adds_no_messages_of_its_own(tmp_path, run_python, suffix):
    path = tmp_path / f"cut.{suffix}"
    flowjax.write_image(path, moved_pair(200, 300)[0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    result = run_python("-m", "flowjax", "predict", path, path, "-o", tmp_path / "f.flo")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr


def test_listings_are_complete(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    assert main(["models"]) == 0
    with pytest.raises(SystemExit):
        main(["eval", "--help"])
    printed = capsys.readouterr().out
    names = *flowjax.models.MODELS, *BUNDLED, *CHECKPOINTS, *DATASETS
    assert all(name in printed for name in names)
