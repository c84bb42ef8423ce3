"""tf.data and TFDS."""

import itertools
import socket

import numpy as np
import pytest
import scipy.stats

import flowjax
from flowjax import FlowjaxError
from flowjax.cli import main
from flowjax.data import DATASETS, find_pairs
from flowjax.data.pipeline import DataSource, SampleStream, host_batches

from .fake_datasets import LAYOUTS, build, read_levels, write_mask
from .helpers import warp_back, write_own_pairs

pytest.importorskip("tensorflow_datasets")


@pytest.fixture(autouse=True)
def no_cloud_look_ups(monkeypatch):
    from tensorflow_datasets.core.utils import gcs_utils

    for name in ("gcs_dataset_info_files", "is_dataset_on_gcs"):
        monkeypatch.setattr(gcs_utils, name, lambda *_: pytest.fail("TFDS asked its bucket"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was looked up"))


def take(folder, share=range(4), first_step=0, seed=0, count=3):
    stream = SampleStream([DataSource("pairs")], folder, (24, 32), seed)
    return list(itertools.islice(host_batches(stream, 4, share, first_step), count))


def test_a_batch_depends_on_the_seed_and_the_step_alone(tmp_path):
    whole = take(write_own_pairs(tmp_path, 5))
    np.testing.assert_equal(take(tmp_path, first_step=2, count=1), whole[2:])
    second_half = [{name: rows[2:] for name, rows in batch.items()} for batch in whole]
    np.testing.assert_equal(take(tmp_path, range(2, 4)), second_half)
    assert not np.array_equal(take(tmp_path, seed=1)[0]["flow"], whole[0]["flow"])


def test_a_host_reads_only_its_share():
    class Spy(list):
        def __getitem__(self, position):
            self.append(position)
            frame = np.zeros((1, 1, 3), np.uint8)
            return (frame, frame, np.zeros((1, 1, 2), np.float32), np.ones((1, 1), bool)), False

    spy = Spy()
    next(host_batches(spy, 8, range(2, 4), 5))
    assert min(spy) == 42 and {position % 8 for position in spy} == {2, 3}


def test_a_corrupt_sample_is_reported_by_file_name(tmp_path):
    write_own_pairs(tmp_path / "raw", 3)
    (tmp_path / "raw/1_flow.flo").write_bytes(b"PIEH")
    with pytest.raises(FlowjaxError, match=r"1_flow\.flo: Not a \.flo file"):
        take(tmp_path / "raw")
    assert main(["prepare", "pairs", f"--data-dir={tmp_path}/raw", f"-o{tmp_path}/tfds"]) == 1
    assert not list((tmp_path / "tfds").rglob("*.array_record*"))


def test_prepared_data_gives_the_same_batches(tmp_path):
    tmp_path /= "mes données [2]"
    write_own_pairs(tmp_path / "raw", 12)
    command = ["prepare", "pairs", f"--data-dir={tmp_path}/raw", f"-o{tmp_path}/tfds"]
    assert main(command) == 0
    np.testing.assert_equal(take(tmp_path / "tfds"), take(tmp_path / "raw"))
    assert main(command) == 1


@pytest.mark.parametrize("name", [name for name in LAYOUTS if name != "chairs"])
def test_every_data_set_scores_the_same_once_prepared(tmp_path, name):
    build(name, tmp_path / "raw")
    write_mask(tmp_path / "raw/training/occlusions/a/frame_0009.png", np.eye(6, 10))
    assert main(["prepare", name, f"--data-dir={tmp_path}/raw", f"-o{tmp_path}/tfds"]) == 0
    raw, prepared = (
        flowjax.evaluate(lambda *f: 2 * read_levels(*f), name, tmp_path / d)
        for d in ("raw", "tfds")
    )
    assert prepared == raw


def test_chairs_keeps_its_splits_once_prepared(real_data, tmp_path):
    assert main(["prepare", "chairs", f"--data-dir={real_data}", f"-o{tmp_path}"]) == 0
    for split in ("train", "val", "all"):
        raw, prepared = (find_pairs(DATASETS["chairs"], d, split) for d in (real_data, tmp_path))
        assert [p.flow.read_bytes() for p in prepared] == [p.flow.read_bytes() for p in raw]


def test_spring_flow_is_thinned_but_not_halved(tmp_path):
    build("spring", tmp_path)
    sample, _ = SampleStream(
        [DataSource("spring", flip=False, erase=0, scale=(0, 0))], tmp_path, (4, 4), 3
    )[0]
    levels = read_levels(sample.frame1, sample.frame2)
    assert 0.99 < (sample.flow / levels).min() <= (sample.flow / levels).max() < 2.1


@pytest.mark.parametrize("name", ["sintel-clean", "kitti-2015"])
def test_real_samples_stay_consistent(real_data, name):
    stream = SampleStream([DataSource(name, erase=0)], real_data, (288, 512), 0)
    for position in range(8):
        sample, sparse = stream[position]
        scored = warp_back(sample.frame2, sample.flow)[1] & sample.valid
        # The spread, since exposure changes between real frames.
        errors = [
            scipy.stats.iqr((warp_back(sample.frame2, flow)[0] - sample.frame1)[scored])
            for flow in (sample.flow, sample.flow + 3, sample.flow - 3, 0 * sample.flow)
        ]
        assert sparse == (name == "kitti-2015")
        assert np.argmin(errors) == 0
