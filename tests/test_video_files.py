from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import flowjax
from flowjax import FlowjaxError
from flowjax.io.video import VIDEO_FORMATS, VideoWriter, join_videos, video_length

from .helpers import moved_frames, write_clip

FRAMES = moved_frames(40, 48, 64)


def difference(frames, others):
    return abs(np.array(list(frames), float) - np.array(list(others))).mean()


def read_with_opencv(path):
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield frame[..., ::-1]


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_phones_rotation_is_applied_as_opencv_does(tmp_path, rotation):
    path = write_clip(tmp_path / "50% [é].MOV", moved_frames(3, 33, 47), rotation=rotation)
    frames = list(flowjax.read_frames(path))
    assert frames[0].shape[:2] == ((47, 33) if rotation % 180 else (33, 47))
    assert difference(frames, read_with_opencv(path)) < 2


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
@pytest.mark.parametrize("audio_seconds", [0, 3])
def test_whole_clips_are_read_whole_even_if_the_sound_is_longer(tmp_path, suffix, audio_seconds):
    path = write_clip(tmp_path / f"a{suffix}", FRAMES, audio_seconds=audio_seconds)
    assert difference(flowjax.read_frames(path), FRAMES) < 12


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.8])
@pytest.mark.parametrize("kind", ["mp4", "mp4 with its index first", "mkv", "avi"])
def test_a_truncated_clip_is_an_error(tmp_path, kind, kept):
    options = {"movflags": "faststart"} if "first" in kind else {}
    path = write_clip(tmp_path / f"a.{kind[:3]}", FRAMES, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FlowjaxError, match=r"a\....: .*(truncated|damaged)"):
        list(flowjax.read_frames(path))


def test_damage_that_plain_decoding_conceals_is_found(tmp_path):
    path = write_clip(tmp_path / "a.mp4", FRAMES)
    content, found, found_plainly = path.read_bytes(), set(), set()
    # Not at every place: H.264 has no checksums, so zeros in one packet can be a valid picture.
    for start in range(len(content) // 5, len(content) * 4 // 5, 200):
        path.write_bytes(content[:start] + bytes(600) + content[start + 600 :])
        try:
            list(flowjax.read_frames(path))
        except FlowjaxError as error:
            assert "damaged" in str(error)
            found.add(start)
        try:
            with av.open(str(path)) as container:
                list(container.decode(video=0))
        except av.FFmpegError:
            found_plainly.add(start)
    assert found > found_plainly


def test_an_unknown_codec_is_named_as_the_cause(tmp_path):
    path = write_clip(tmp_path / "a.mkv", FRAMES)
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_NOT/A/CODEC/X"))
    with pytest.raises(FlowjaxError, match="no decoder"):
        list(flowjax.read_frames(path))


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "private.mp4", FRAMES)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(FlowjaxError, match="Cannot read a video"):
        list(flowjax.read_frames("a.mp4"))


@pytest.mark.parametrize("size", [(48, 64), (33, 47)])
@pytest.mark.parametrize("suffix", list(VIDEO_FORMATS))
def test_joined_parts_play_as_one_video(tmp_path, suffix, size):
    pictures = [np.full((*size, 3), (30 * n, 200, 250 - 30 * n), np.uint8) for n in range(7)]
    parts, rate = [tmp_path / f"{n}{suffix}" for n in range(3)], Fraction(30000, 1001)
    for part, first in zip(parts, (0, 3, 6), strict=True):
        writer = VideoWriter(part, size, rate)
        for picture in pictures[first : first + 3]:
            writer.write(picture)
        writer.close()
    join_videos(parts, path := tmp_path / f"all{suffix}", rate)
    assert difference(read_with_opencv(path), pictures) < 3
    assert difference(flowjax.read_frames(path), pictures) < 3
    assert float(video_length(path)[1]) == pytest.approx(29.97, abs=0.05)


def test_a_folder_is_read_in_natural_order_without_its_stray_files(tmp_path):
    for name, frame in zip(["f1.png", "F2.BMP", "f10.png", "f10b.tif"], FRAMES, strict=False):
        flowjax.write_image(tmp_path / name, frame)
    for stray in ".DS_Store", "._f1.png", "Thumbs.db", "notes.txt", "f1.flo":
        (tmp_path / stray).write_text("x")
    (tmp_path / "old.png").mkdir()
    np.testing.assert_array_equal(list(flowjax.read_frames(tmp_path)), FRAMES[:4])


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("thumb.jpg", 9, r"thumb.jpg is 9x64, but .*1.png is 48x64"),
        ("1.jpg", 48, "1.jpg and 1.png"),
    ],
)
def test_a_stray_image_is_named(tmp_path, name, size, message):
    flowjax.write_image(tmp_path / "1.png", FRAMES[0])
    flowjax.write_image(tmp_path / name, FRAMES[0][:size])
    with pytest.raises(FlowjaxError, match=message):
        list(flowjax.read_frames(tmp_path))
