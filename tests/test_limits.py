"""Input that is too large, and commands that are cut short or aimed at their own input."""

import functools
import signal
import struct
import tomllib
import zlib
from pathlib import Path

import h5py
import jax
import pytest

import flowjax
from flowjax import FlowjaxError, io
from flowjax.cli import main
from flowjax.data import tensorflow
from flowjax.inference import compilation
from flowjax.io import limits
from flowjax.training import load_recipe

from .helpers import moved_frames, moved_pair, random_estimator, write_clip, write_own_pairs
from .tiny_training import RECIPE, Tiny, own_batch


def png_that_claims(side):
    content = bytearray(io.encode_image(moved_pair(8, 8)[0], ".png"))
    content[16:24] = struct.pack(">ii", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_600, 30_000, 2**30])
@pytest.mark.parametrize("read", [flowjax.read_image, flowjax.read_flow])
def test_an_image_is_refused_by_its_header(tmp_path, read, side):
    (tmp_path / "a.png").write_bytes(png_that_claims(side))
    with pytest.raises(FlowjaxError, match=r"a\.png: .* over the limit of 134,217,728 pixels"):
        read(tmp_path / "a.png")


def test_a_video_is_refused_by_its_header(tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "a.mp4", moved_frames(2, 32, 48))
    monkeypatch.setattr(limits, "MAX_PIXELS", 1000)
    with pytest.raises(FlowjaxError, match="32x48 is over the limit"):
        flowjax.read_frames(clip)


@pytest.mark.parametrize("options", [{}, {"chunks": (10_000, 10_000, 2), "maxshape": (None,) * 3}])
def test_a_flo5_file_cannot_claim_what_it_does_not_hold(tmp_path, options):
    with h5py.File(tmp_path / "a.flo5", "w") as file:
        file.create_dataset("flow", (4 if options else 10_000, 10_000, 2), "f4", **options)
    with pytest.raises(FlowjaxError, match="too short"):
        flowjax.read_flow(tmp_path / "a.flo5")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.png", flowjax.read_image),
        ("a.flo", flowjax.read_flow),
        ("a.pth", lambda path: flowjax.load(weights=path)),
        ("a.toml", load_recipe),
    ],
)
def test_a_huge_file_is_refused_unread(tmp_path, name, read):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**40)  # Sparse: it takes no room, and no machine could read it whole.
    with pytest.raises(FlowjaxError, match=f"{name}: .*(over the limit|at most)"):
        read(tmp_path / name)


def test_a_training_step_beyond_the_hosts_memory_is_refused(tmp_path, monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("accelerators report this themselves")
    monkeypatch.setattr("flowjax.devices.os.sysconf", lambda name: 10)
    with pytest.raises(FlowjaxError, match=r"Batches of .* need .* Raise accumulate"):
        flowjax.train(RECIPE, tmp_path, model=Tiny(), data=own_batch)


def test_a_full_device_names_the_options_that_help(tmp_path, monkeypatch, capsys):
    def allocate(*_):
        return lambda *_: jax.numpy.zeros((2**24, 2**24), "uint8").block_until_ready()

    monkeypatch.setattr(compilation, "_compile", allocate)
    with pytest.raises(RuntimeError, match="Use a scale below 1"):
        flowjax.load()(*moved_pair(8, 8))
    frames = [str(write_own_pairs(tmp_path, 1) / f"0_img{n}.png") for n in (1, 2)]
    assert main(["predict", *frames, "-o", str(tmp_path / "f.flo")]) == 1
    assert "out of memory. Use --scale" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "convert run -o run/weights.safetensors --half",
        "export --weights run --size 8 8 -o run/weights.safetensors",
        "eval --weights run --dataset pairs --data-dir data --json run/weights.safetensors",
        "eval --weights run --dataset pairs --data-dir data --csv data/0_flow.flo",
        "show data/0_flow.flo --truth link.png -o data/0_img1.png",
        "predict data/0_img1.png data/0_img2.png -o link.png",
        "predict data -o data --format png",
    ],
)
def test_no_command_replaces_its_input(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    estimate = random_estimator()
    flowjax.save_weights("run/weights.safetensors", estimate.model, estimate.variables)
    Path("link.png").symlink_to(write_own_pairs(tmp_path / "data", 1) / "0_img1.png")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert main(command.split()) == 1
    assert "input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


KILLED_WHILE_WRITING = """
import os, pathlib, sys, time
from flowjax.cli import main

def write_half(path, content, write=pathlib.Path.write_bytes):
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), int(sys.argv[1]))
    time.sleep(60)

pathlib.Path.write_bytes = write_half
main(sys.argv[2:])
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", ["show", "convert"])
def test_a_killed_command_leaves_the_old_output(tmp_path, run_python, command, number):
    source, name = {
        "show": (write_own_pairs(tmp_path / "data", 1) / "0_flow.flo", "a.png"),
        "convert": ("region-raft-small-synthetic", "a.safetensors"),
    }[command]
    io.write_whole(output := tmp_path / "out" / name, b"old")
    result = run_python("-c", KILLED_WHILE_WRITING, int(number), command, source, "-o", output)
    assert result.returncode in (-number, 128 + number), result.stderr
    assert output.read_bytes() == b"old"
    assert number == signal.SIGKILL or list(output.parent.iterdir()) == [output]


def test_paths_with_spaces_brackets_and_accents(tmp_path, capsys):
    folder = tmp_path / "mes données [2] (é)"
    data, estimate = write_own_pairs(folder / "[a] b", 1), random_estimator()
    flowjax.save_weights(weights := folder / "[w].safetensors", estimate.model, estimate.variables)
    for number, frame in enumerate(moved_frames(2, 40, 56)):
        flowjax.write_image(folder / f"[clip]/é [{number}].png", frame)
    model = "--weights", weights, "--iterations", 1
    for command in (
        ("predict", folder / "[clip]", "-o", folder / "[o]", "-o", folder / "[o].mp4", *model),
        ("show", folder / "[o]/é [0].flo", "-o", folder / "[s].png"),
        ("eval", "--dataset", "pairs", "--data-dir", data, "--json", folder / "[r].json", *model),
    ):
        assert main(list(map(str, command))) == 0, capsys.readouterr().err
    assert all((folder / name).is_file() for name in ("[o].mp4", "[s].png", "[r].json"))
    train = functools.partial(flowjax.train, RECIPE, folder / "[run]", model=Tiny())
    assert not train(data=own_batch, max_minutes=0).finished
    with pytest.raises(FlowjaxError, match="another recipe"):
        train(data=own_batch, seed=1)
    asked = []
    assert train(data=lambda step: asked.append(step) or own_batch(step)).finished
    assert asked[0] > 0


def test_a_missing_extra_names_all_that_it_holds():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    quoted = " ".join(f'"{line}"' for line in project["optional-dependencies"]["data"])
    with pytest.raises(FlowjaxError) as caught:
        tensorflow.import_from_extra("absent_module")
    assert str(caught.value).endswith(f"pip install {quoted}")
