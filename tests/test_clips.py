"""`flowjax predict` on videos and folders."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import flowjax
from flowjax.cli import main
from flowjax.inference.sinks import FolderSink, VideoSink

from .helpers import mean_distance, moved_frames, random_estimator, write_clip

FRAMES = moved_frames(12, 21, 34)


@pytest.fixture(autouse=True)
def estimate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(VideoSink, "pairs_per_commit", 4)
    estimate = random_estimator()
    flowjax.save_weights("w.safetensors", estimate.model, estimate.variables)
    for number, frame in enumerate(FRAMES, 1):
        flowjax.write_image(f"frames/f{number}.png", frame)
    write_clip("clip.mp4", FRAMES)
    return estimate


def predict(words):
    return main(f"predict {words} --weights w.safetensors".split())


def flows(folder, names=tuple(f"f{n}" for n in range(1, 12))):
    assert len(list(Path(folder).glob("*.flo"))) == len(names)
    return [flowjax.read_flow(f"{folder}/{name}.flo")[0] for name in names]


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("[!.]*")}


def start_process(words, *python):
    command = [sys.executable, *(python or ("-m", "flowjax")), "predict", *words.split()]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return subprocess.Popen([*command, "--weights", "w.safetensors"], env=environment)


def test_a_folder_gives_flow_files_pictures_and_a_video(estimate):
    assert predict("frames -o out --format flo --format png -o flow.mp4") == 0
    expected = list(estimate.video(FRAMES))
    assert mean_distance(flows("out"), expected) < 1e-5
    pictures = flowjax.flow_to_color(expected, max_flow=1)  # One scale for all.
    np.testing.assert_allclose(flowjax.read_image("out/f10.png"), pictures[9].astype(int), atol=1)
    assert abs(np.array(list(flowjax.read_frames("flow.mp4")), float) - pictures).mean() < 4


def test_a_video_gives_backward_flow_and_masks(estimate):
    assert predict("clip.mp4 --backward back --occlusion masks") == 0
    last = list(estimate.video("clip.mp4", both_ways=True))[-1]
    assert mean_distance(flowjax.read_flow("back/000010.flo")[0], last.backward) < 1e-5
    np.testing.assert_array_equal(flowjax.read_image("masks/000010.png")[..., 0] > 0, last[2])


def test_a_lone_video_output_leaves_nothing_else_behind():
    before = set(Path().iterdir())
    assert predict("clip.mp4 -o flow.webm") == 0
    assert set(Path().iterdir()) - before == {Path("flow.webm")}


@pytest.mark.parametrize("warm", [False, True])
def test_a_failed_job_carries_on_where_it_stopped(estimate, monkeypatch, warm):
    command, write = f"frames -o flow.mp4 -o out {'--warm-start' * warm}", FolderSink.write

    def fill_disk(sink, index, content):
        if index == 6:
            raise OSError(28, "No space left on device", "out")
        write(sink, index, content)

    with monkeypatch.context() as patch:
        patch.setattr(FolderSink, "write", fill_disk)
        assert predict(command) == 1
    first = stamps("out")
    assert (len(first), Path("flow.mp4").exists()) == (6, False)
    assert predict(command) == 0
    assert first.items() < (done := stamps("out") | stamps(".")).items()
    expected = list(estimate.video(FRAMES, warm_start=warm))
    np.testing.assert_array_equal(flows("out"), expected)
    video = np.array(list(flowjax.read_frames("flow.mp4")), float)
    assert abs(video - flowjax.flow_to_color(expected, max_flow=1)).mean() < 4
    assert predict(command) == 0
    assert stamps("out")["f11.flo"] == done["f11.flo"]
    assert stamps(".")["flow.mp4"] == done["flow.mp4"]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_job_carries_on(estimate, sent):
    write_clip("long.mp4", FRAMES * 40)
    process = start_process(command := "long.mp4 -o out -o flow.mp4 --warm-start")
    while process.poll() is None and not Path("out/000040.flo").exists():
        time.sleep(0.005)
    process.send_signal(sent)
    assert process.wait() in (130, -signal.SIGKILL)
    first = stamps("out")
    assert len(first) < 479
    assert predict(command) == 0
    assert stamps("out")["000031.flo"] == first["000031.flo"]
    expected = list(estimate.video("long.mp4", warm_start=True))
    np.testing.assert_array_equal(flows("out", [f"{n:06d}" for n in range(479)]), expected)
    assert len(list(flowjax.read_frames("flow.mp4"))) == 479


def test_deleted_results_and_new_frames_are_filled_in(estimate):
    Path("frames/f12.png").rename("f12.png")
    assert predict("frames -o out") == 0
    first = stamps("out")
    Path("f12.png").rename("frames/f12.png")
    Path("out/f9.flo").unlink()
    assert predict("frames -o out") == 0
    assert stamps("out")["f8.flo"] == first["f8.flo"]
    assert mean_distance(flows("out"), list(estimate.video(FRAMES))) < 1e-5


@pytest.mark.parametrize("change", ["frames", "weights", "options", "record"])
def test_results_of_another_job_are_neither_reused_nor_lost(estimate, capsys, change):
    assert predict("frames -o out") == 0
    Path("out/mine.flo").touch()
    first, command = stamps("out"), "frames -o out" + " --warm-start" * (change == "options")
    if change == "frames":
        flowjax.write_image("frames/f3.png", FRAMES[0])
    if change == "weights":
        estimate.variables["params"]["refinement"]["flow_head"]["output"]["bias"] += 1
        flowjax.save_weights("w.safetensors", estimate.model, estimate.variables)
    if change == "record":
        Path("out/.flowjax-progress").write_text("damaged")
    assert predict(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert stamps("out") == first
    assert predict(f"{command} --overwrite") == 0
    assert dict(stamps("out").items() & first.items()).keys() == {"mine.flo"}


def test_many_clips_share_the_devices_and_a_bad_one_stops_no_other(estimate, capsys):
    Path("bad.mp4").write_text("no video")
    Path("other").mkdir()
    write_clip("other/one.mp4", FRAMES[:1])
    assert predict("bad.mp4 clip.mp4 -o out other/one.mp4 frames --format flo --format mp4") == 1
    printed = capsys.readouterr()
    assert "2 of the clips failed.\nbad.mp4: Cannot read a video" in printed.err
    assert "one.mp4 has fewer than the two frames" in printed.err
    assert printed.out.split() == ["out/clip", "out/clip.mp4", "out/frames", "out/frames.mp4"]
    assert mean_distance(flows("out/frames"), list(estimate.video(FRAMES))) < 1e-5


def test_hosts_take_their_own_clips_and_equal_names_stay_apart():
    for folder in "ab":
        Path(folder).mkdir()
        write_clip(f"{folder}/clip.mp4", FRAMES[:2])
    assert predict("a/clip.mp4 b/clip.mp4 -o out --processes 2 --process-id 1") == 0
    assert list(Path("out").rglob("*.flo")) == [Path("out/b/clip/000000.flo")]


def test_joined_hosts_share_the_clips():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = "import sys, flowjax.cli, tests.tiny_training as t; t.keep_gloo_on_loopback(); "
    words = f"clip.mp4 frames -o out --coordinator 127.0.0.1:{port} --processes 2 --process-id"
    python = "-c", script + "sys.exit(flowjax.cli.main())"
    processes = [start_process(f"{words} {number}", *python) for number in range(2)]
    assert [process.wait(200) for process in processes] == [0, 0]
    assert len(stamps("out/clip")) == len(stamps("out/frames")) == 11


def test_pairs_before_a_stray_image_are_kept(capsys):
    flowjax.write_image("frames/f5x.jpg", FRAMES[0][:5])
    assert predict("frames -o out") == 1
    assert "f5x.jpg is 5x34" in capsys.readouterr().err
    first = stamps("out")
    Path("frames/f5x.jpg").unlink()
    assert predict("frames -o out") == 0
    assert (len(first), len(stamps("out").items() - first.items())) == (4, 7)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("frames -o frames --format png", "also an input"),
        ("clip.mp4 -o clip.mp4", "also an input"),
        ("clip.mp4 -o out --backward out", "another output"),
        ("clip.mp4 -o w.safetensors/out", "Cannot write a folder"),
        ("clip.mp4 -o flow.flo", "Name a folder"),
        ("clip.mp4 frames -o flow.mp4", "Name a folder"),
        ("clip.mp4 clip.mp4 -o out", "would collide"),
        ("clip.mp4 -o out --format flow", "Did you mean '.flo'"),
        ("clip.mp4 -o out --process-id 2 --processes 2", "from 0 to N - 1"),
        ("clip.mp4", "Name an output"),
        ("absent.mp4 -o out", "absent.mp4: No such file"),
        (". -o out", "holds no frames"),
        ("frames/f1.png -o out", "Give exactly two"),
        ("frames/f1.png frames/f2.png -o flow.mp4", "are for clips"),
        ("frames/f1.png frames/f2.png --occlusion mask.flo", "mask is a picture"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(capsys, words, message):
    before = set(Path().rglob("*"))
    assert predict(words) == 1
    assert message in capsys.readouterr().err
    assert set(Path().rglob("*")) == before
