"""Real processes: killed, stopped, out of disk, and several at once on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from .helpers import write_own_pairs
from .tiny_training import logged


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    """Files, mixed and augmented through tf.data, with averaged weights and validation."""
    pytest.importorskip("tensorflow")
    folder = write_own_pairs(tmp_path_factory.mktemp("pairs"), 5)
    return {
        "data_dir": str(folder),
        "colour_jitter": True,
        "average_decay": 0.9,
        "validation": ["pairs"],
        "validate_every": 4,
    }


@pytest.fixture(scope="module")
def start(fields, tmp_path_factory):
    environment = os.environ | {"no_proxy": "127.0.0.1"}

    def start(workdir, changes=None, **settings):
        settings |= {"workdir": str(workdir), "fields": fields | (changes or {})}
        return subprocess.Popen(
            [sys.executable, "-m", "tests.tiny_training", json.dumps(settings)],
            cwd=Path(__file__).parents[1],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process, code=0):
    """The step that it reached or, if it is expected to fail, its errors."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, errors
    return errors if code else json.loads(output.splitlines()[-1])["step"]


def start_two(start, workdirs, **second):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    return [
        start(workdirs[0], devices=2, host=[port, 0]),
        start(workdirs[1], devices=2, host=[port, 1], **second),
    ]


@pytest.fixture(scope="module")
def unbroken(start, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    assert finish(start(workdir)) == 8
    return workdir


def assert_identical(workdir, unbroken):
    for name in ("weights.safetensors", "best.safetensors"):
        assert (workdir / name).read_bytes() == (unbroken / name).read_bytes()
    assert len((workdir / "metrics.jsonl").read_text().splitlines()) == 8
    assert logged(workdir) == logged(unbroken)


def assert_same_to_rounding(workdir, unbroken):
    for name in ("loss", "pairs/epe"):
        assert logged(workdir, name) == pytest.approx(logged(unbroken, name), rel=2e-3)


def test_kills_and_stops_change_no_bit(start, unbroken, tmp_path):
    finish(start(tmp_path, kill_in_save=4), -signal.SIGKILL)
    assert {p.name for p in (tmp_path / "checkpoints").iterdir()} == {"2", "4.orbax-checkpoint-tmp"}
    assert 2 < finish(start(tmp_path, {"save_every": 100}, send=[signal.SIGINT, 0])) < 8
    finish(start(tmp_path, {"save_every": 100}, send=[signal.SIGKILL, 0]), -signal.SIGKILL)
    assert finish(start(tmp_path)) == 8
    assert_identical(tmp_path, unbroken)


def test_a_full_disk_leaves_the_last_checkpoint_whole(start, unbroken, tmp_path):
    saved = finish(start(tmp_path, {"max_minutes": 0}))
    # Room for the weights and the logs, but not for a checkpoint.
    limit = max(path.stat().st_size for path in (tmp_path / "checkpoints").rglob("*")) - 500
    errors = finish(start(tmp_path, {"validate_every": 100}, max_file_bytes=limit), 1)
    assert "refused: " in errors and "File too large" in errors
    assert [p.name for p in (tmp_path / "checkpoints").iterdir() if p.name.isdigit()] == [
        str(saved)
    ]
    assert finish(start(tmp_path)) == 8
    assert_identical(tmp_path, unbroken)


def test_two_hosts_without_a_shared_disk_equal_one_device(start, unbroken, tmp_path):
    assert [finish(p) for p in start_two(start, [tmp_path / "a", tmp_path / "b"])] == [8, 8]
    assert_same_to_rounding(tmp_path / "a", unbroken)
    assert not (tmp_path / "b").exists()


def test_sigterm_to_one_host_stops_both_and_other_devices_resume(start, unbroken, tmp_path):
    first, second = map(finish, start_two(start, [tmp_path] * 2, send=[signal.SIGTERM, 0]))
    assert first == second < 8
    assert (tmp_path / "checkpoints" / str(first)).is_dir()
    assert finish(start(tmp_path, devices=4)) == 8
    assert_same_to_rounding(tmp_path, unbroken)
