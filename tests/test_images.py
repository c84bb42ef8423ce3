"""Images as other software (Pillow, here) saves them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from flowjax import FlowjaxError, read_image, write_image

from .helpers import texture

FRAME = texture(24, 40)
IMAGE = Image.fromarray(FRAME)
SUFFIXES = ["png", "jpg", "ppm", "bmp", "tif", "webp"]


def saved(path, image, **options):
    best = {".jpg": {"quality": 100, "subsampling": 0}, ".webp": {"lossless": True}}
    image.save(path, **best.get(path.suffix.lower(), {}), **options)
    return read_image(path)


def assert_same(frame, expected, suffix):
    assert frame.dtype == np.uint8
    np.testing.assert_allclose(frame.astype(int), expected, atol=4 * (suffix == "jpg"))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_colour_and_grey_under_any_name(tmp_path, suffix, mode):
    image = IMAGE.convert(mode)
    assert_same(
        saved(tmp_path / f"Кадр 一 [é].{suffix.upper()}", image), image.convert("RGB"), suffix
    )


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "webp"])
@pytest.mark.parametrize("mode", ["P", "RGBA", "1"])
def test_palette_alpha_and_bilevel(tmp_path, suffix, mode):
    image = IMAGE.convert(mode)
    assert_same(saved(tmp_path / f"a.{suffix}", image), image.convert("RGB"), suffix)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_dropped_not_blended(tmp_path, mode):
    image = Image.fromarray(np.dstack([FRAME, FRAME[::-1, :, 0]])).convert(mode)
    assert_same(saved(tmp_path / "a.png", image), image.convert("RGB"), "png")


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_16_bits_are_kept(tmp_path, suffix):
    deep = FRAME.astype(np.uint16) * 256 + FRAME[::-1]
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1])
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), deep, strict=True)
    grey = saved(tmp_path / f"b.{suffix}", Image.fromarray(deep[..., 0]))
    np.testing.assert_array_equal(grey, deep[..., [0, 0, 0]])


@pytest.mark.parametrize(
    "content",
    [
        b"P5 2 1 4095\n\x00\x00\x0f\xff",
        b"P5\n# 8 9\n2 1\n63\n\x00\x3f",
        b"P2 2 1 63 0 63\n",
        b"P2 2 1 4095 0 4095\n",
    ],
)
def test_a_ppm_is_scaled_to_its_own_white(tmp_path, content):
    (tmp_path / "a.pgm").write_bytes(content)
    frame = read_image(tmp_path / "a.pgm")
    assert frame[0, :, 0].tolist() == [0, np.iinfo(frame.dtype).max]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_rotation(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[274] = orientation
    assert_same(saved(tmp_path / f"a.{suffix}", IMAGE, exif=exif), np.rot90(FRAME, turns), suffix)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_truncated_images_are_refused_by_name(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    IMAGE.save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FlowjaxError, match=rf"cut\.{suffix}: .* (truncated|empty)"):
        read_image(path)


def test_written_images_are_rgb(tmp_path):
    write_image(tmp_path / "new/a.png", FRAME)
    np.testing.assert_array_equal(Image.open(tmp_path / "new/a.png"), FRAME)
