import struct

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowjax import FlowjaxError, flow_to_color, read_flow, write_flow, write_image
from flowjax.io import FLOW_FORMATS

FLOW = np.random.default_rng(0).normal(0, 20, (3, 5, 2)).astype(np.float32)


@pytest.mark.parametrize("suffix", FLOW_FORMATS)
@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_round_trip_keeps_vectors_and_validity(tmp_path_factory, suffix, height, width, seed):
    rng = np.random.default_rng(seed)
    flow = rng.uniform(-500, 500, (height, width, 2)).astype(np.float32)
    valid, finite = rng.random((2, height, width)) > 0.2
    flow[~finite, 0] = rng.choice([np.nan, np.inf])
    path = tmp_path_factory.mktemp("flow") / f"流れ é[1]{suffix.upper()}"
    write_flow(path, flow, valid)
    read, read_valid = read_flow(path)
    np.testing.assert_array_equal(read_valid, valid & finite)
    expected = np.where(read_valid[..., None], flow, 0)
    np.testing.assert_allclose(read, expected, rtol=0, atol=(suffix == ".png") / 128)
    assert read.dtype == np.float32


def test_flo_agrees_with_opencv_both_ways(tmp_path):
    cv2.writeOpticalFlow(str(tmp_path / "theirs.flo"), FLOW)
    np.testing.assert_array_equal(read_flow(tmp_path / "theirs.flo")[0], FLOW)
    write_flow(tmp_path / "ours.flo", FLOW)
    assert (tmp_path / "ours.flo").read_bytes() == (tmp_path / "theirs.flo").read_bytes()


def test_pfm_agrees_with_opencv_both_ways(tmp_path):
    bgr = np.dstack([np.zeros((3, 5), np.float32), FLOW[..., ::-1]])
    cv2.imwrite(str(tmp_path / "theirs.pfm"), bgr)
    np.testing.assert_array_equal(read_flow(tmp_path / "theirs.pfm")[0], FLOW)
    write_flow(tmp_path / "ours.pfm", FLOW)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "ours.pfm"), cv2.IMREAD_UNCHANGED), bgr)


@pytest.mark.parametrize(("scale", "order"), [("-1.0", "<"), ("1.000000", ">")])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pfm_runs_bottom_up_in_both_byte_orders(tmp_path, scale, order, newline):
    header = newline.join(["PF", "1 2", scale, ""]).encode()
    (tmp_path / "a.pfm").write_bytes(header + struct.pack(f"{order}6f", 1, 2, 0, 3, 4, 0))
    assert read_flow(tmp_path / "a.pfm")[0].tolist() == [[[3, 4]], [[1, 2]]]


def test_kitti_is_16_bit_and_rounds_to_nearest(tmp_path):
    write_flow(tmp_path / "a.png", [[[1.01, -0.01], [-512, 511.98], [5, 5]]], [[1, 1, 0]])
    pixels = cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED)[0, :, ::-1]
    assert pixels.tolist() == [[32833, 32767, 1], [0, 65535, 1], [32768, 32768, 0]]


def test_flow_beyond_kittis_range_is_refused_and_the_old_file_kept(tmp_path):
    write_flow(tmp_path / "a.png", FLOW)
    before = (tmp_path / "a.png").read_bytes()
    with pytest.raises(FlowjaxError, match="15 vectors go beyond, up to 600"):
        write_flow(tmp_path / "a.png", np.full_like(FLOW, 600))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_picture_of_flow_is_not_flow(tmp_path):
    write_image(tmp_path / "a.png", flow_to_color(FLOW))
    with pytest.raises(FlowjaxError, match="picture of flow"):
        read_flow(tmp_path / "a.png")


def test_files_from_h5py_and_numpy_in_other_types(tmp_path):
    with h5py.File(tmp_path / "a.flo5", "w") as file:
        file["flow"] = FLOW.astype(np.float16)
    np.testing.assert_array_equal(read_flow(tmp_path / "a.flo5")[0], FLOW.astype(np.float16))
    np.save(tmp_path / "a.npy", np.asfortranarray(FLOW, ">f8"))
    np.testing.assert_array_equal(read_flow(tmp_path / "a.npy")[0], FLOW)


def test_flo5_does_not_follow_links_to_other_files(tmp_path):
    write_flow(tmp_path / "other.flo5", FLOW)
    with h5py.File(tmp_path / "a.flo5", "w") as file:
        file["flow"] = h5py.ExternalLink(str(tmp_path / "other.flo5"), "flow")
    with pytest.raises(FlowjaxError, match="no data set named"):
        read_flow(tmp_path / "a.flo5")


@pytest.mark.parametrize("array", [FLOW.transpose(2, 0, 1), FLOW[0], np.array([[None]])])
def test_other_arrays_are_not_flow(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(FlowjaxError, match="Expected"):
        read_flow(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", FLOW_FORMATS)
@pytest.mark.parametrize("kept", [0, 0.05, 0.5, 0.85])
def test_truncated_files_are_refused_by_name(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    write_flow(path, FLOW)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FlowjaxError, match=f"cut{suffix}"):
        read_flow(path)


@pytest.mark.parametrize("size", [(2**31 - 1, 2**31 - 1), (-5, -3), (5, 2), (0, 0)])
def test_a_header_that_disagrees_with_the_length_is_refused(tmp_path, size):
    (tmp_path / "a.flo").write_bytes(struct.pack("<4sii", b"PIEH", *size) + FLOW.tobytes())
    with pytest.raises(FlowjaxError, match=r"header declares .* the file has 132"):
        read_flow(tmp_path / "a.flo")


def test_colours_of_the_wheel():
    flow = [[[0, 0], [4, 0], [-4, 0], [2, 0], [np.nan, 0], [99, 0]]]
    picture = flow_to_color(flow, [[1, 1, 1, 1, 1, 0]])
    white, red, blue, pale, black = [255] * 3, [255, 0, 0], [0, 209, 255], [255, 128, 128], [0] * 3
    assert picture.tolist() == [[white, red, blue, pale, black, black]]


def test_noise_is_drawn_nearly_white_and_a_fixed_scale_is_steady():
    assert flow_to_color(FLOW * 1e-4).min() > 250
    pictures = [flow_to_color([[[3, 1], [other, 0]]], max_flow=10) for other in (0, 50)]
    np.testing.assert_array_equal(pictures[0][0, 0], pictures[1][0, 0])
