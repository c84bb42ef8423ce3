import numpy as np
import pytest

import flowjax
from flowjax import FlowjaxError
from flowjax.data import DATASETS, find_pairs
from flowjax.evaluation.protocols import PROTOCOLS

from .fake_datasets import HEIGHT, LAYOUTS, WIDTH, build, read_levels, write_frame


def test_every_data_set_has_a_protocol():
    assert PROTOCOLS.keys() == DATASETS.keys()


@pytest.mark.parametrize("name", LAYOUTS)
def test_frames_are_paired_with_their_own_flow(tmp_path, name):
    count = build(name, tmp_path / "my [data]")
    for folder in (tmp_path / "my [data]", tmp_path):
        result = flowjax.evaluate(read_levels, name, folder)[name]
        assert (result.pairs, result.metrics["epe"]) == (count, 0)


def test_a_partial_download_is_scored_with_a_warning(tmp_path, caplog):
    build("sintel-final", tmp_path)
    report = flowjax.evaluate(read_levels, "sintel-final", tmp_path)
    assert "found 2 of 1041 pairs" in caplog.text
    assert "2 of 1041 pairs" in str(report)


def test_a_wrong_folder_shows_the_expected_layout_and_what_is_there(tmp_path):
    build("kitti-2015", tmp_path)
    with pytest.raises(FlowjaxError, match=r"(?s)final/SCENE/frame_0001\.png.*Found: training/"):
        flowjax.evaluate(read_levels, "sintel-final", tmp_path)
    with pytest.raises(FlowjaxError, match="No complete pair of kitti-2012"):
        flowjax.evaluate(read_levels, "kitti-2012", tmp_path)
    with pytest.raises(FlowjaxError, match="is not a folder"):
        flowjax.evaluate(read_levels, "kitti-2015", tmp_path / "absent")


def test_two_copies_are_ambiguous(tmp_path):
    for copy in "ab":
        build("hd1k", tmp_path / copy)
    with pytest.raises(FlowjaxError, match="name one"):
        find_pairs(DATASETS["hd1k"], tmp_path, "train")


def test_chairs_splits(tmp_path):
    build("chairs", tmp_path)

    def names(split):
        return [pair.name for pair in find_pairs(DATASETS["chairs"], tmp_path, split)]

    assert (names("train"), names("val")) == (["00001"], ["00002"])
    (tmp_path / "FlyingChairs_train_val.txt").write_bytes("\ufeff2\r\n1\r\n\r\n".encode())
    assert (names("train"), names("val")) == (["00002"], ["00001"])
    (tmp_path / "FlyingChairs_train_val.txt").write_text("1\n2\n", "utf-16")
    with pytest.raises(FlowjaxError, match="not text in UTF-8"):
        names("val")
    (tmp_path / "FlyingChairs_train_val.txt").write_text("1\n3\n")
    with pytest.raises(FlowjaxError, match="entry 2 is '3'"):
        names("val")
    (tmp_path / "FlyingChairs_train_val.txt").unlink()
    with pytest.raises(FlowjaxError, match=r"FlyingChairs_train_val\.txt is missing"):
        names("val")
    assert names("all") == ["00001", "00002"]


def test_an_incomplete_pair_of_ones_own_is_an_error(tmp_path):
    build("pairs", tmp_path)
    write_frame(tmp_path / "lonely_img1.png", 0)
    with pytest.raises(FlowjaxError, match=r"lonely_img2\.\*, but found none"):
        find_pairs(DATASETS["pairs"], tmp_path, "all")


def test_tartanair_scores_usable_pixels_only(tmp_path):
    build("tartanair", tmp_path)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:3, 0] = 1, 10, 100
    np.save(tmp_path / "ocean/Hard/P001/flow/000099_000100_mask.npy", mask)
    report = flowjax.evaluate(lambda *f: read_levels(*f) + mask[..., None], "tartanair", tmp_path)
    assert report.metrics["epe"] == 0


def test_a_damaged_file_is_named(tmp_path):
    build("sintel-final", tmp_path)
    (tmp_path / "training/final/b/frame_0002.png").write_bytes(b"")
    with pytest.raises(FlowjaxError, match=r"b.frame_0002\.png: .*empty"):
        flowjax.evaluate(read_levels, "sintel-final", tmp_path)
