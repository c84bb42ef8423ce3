"""Inputs that many tests share."""

import cv2
import numpy as np
from scipy import ndimage

import flowjax
from flowjax.weights.tensors import unflatten, variable_shapes


def texture(height, width, seed=0):
    """A uint8 frame with detail at two scales."""
    rng = np.random.default_rng(seed)
    layers = (rng.random((height // s + 2, width // s + 2, 3)) for s in (3, 12))
    return (127 * sum(cv2.resize(layer, (width, height)) for layer in layers)).astype(np.uint8)


def moved_pair(height, width, seed=0):
    frame = texture(height, width, seed)
    return frame, np.roll(frame, (1, 3), axis=(0, 1))


def random_variables(model, seed=0):
    """Unlike `init`, this compiles nothing, and leaves no variable at a neutral value."""
    rng = np.random.default_rng(seed)

    def draw(name, shape):
        if name.endswith("kernel"):
            return rng.normal(0, 0.8 / np.sqrt(np.prod(shape[:-1])), shape)
        if name.endswith(("var", "scale", "gate")):
            return rng.uniform(0.7, 1, shape)
        return rng.normal(0, 1 if name.endswith("logits") else 0.1, shape)

    shapes = variable_shapes(model)
    return unflatten({name: np.asarray(draw(name, s), np.float32) for name, s in shapes.items()})


def random_estimator(name="raft-small", iterations=2, **options):
    model = flowjax.models.create(name, iterations=iterations, **options)
    return flowjax.Estimator(model, random_variables(model), iterations=iterations)


def mean_distance(flow1, flow2):
    return float(np.linalg.norm(np.asarray(flow1) - np.asarray(flow2), axis=-1).mean())


def write_own_pairs(folder, count, size=(40, 56)):
    """Pairs in the user's layout, each with its own texture and its own shift."""
    for n in range(count):
        frame = texture(*size, seed=n)
        flowjax.write_image(folder / f"{n}_img1.png", frame)
        flowjax.write_image(folder / f"{n}_img2.png", np.roll(frame, (1, n), axis=(0, 1)))
        flowjax.write_flow(folder / f"{n}_flow.flo", np.full((*size, 2), (n, 1.0)))
    return folder


def warp_back(frame2, flow):
    """Frame 2 where the flow points, and whether that is inside it."""
    y, x = np.indices(flow.shape[:2]) + np.moveaxis(np.asarray(flow), -1, 0)[::-1]
    channels = np.moveaxis(np.asarray(frame2, float), -1, 0)
    warped = np.dstack(
        [ndimage.map_coordinates(c, [y, x], order=1, mode="nearest") for c in channels]
    )
    return warped, (x >= 0) & (y >= 0) & (x <= flow.shape[1] - 1) & (y <= flow.shape[0] - 1)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def moved_frames(count, height, width, seed=0):
    """Each moves further than the one before, so no two pairs are alike."""
    frame = texture(height, width, seed)
    return [np.roll(frame, (n, n * n), axis=(0, 1)) for n in range(count)]


def write_clip(path, frames, codec="libx264", rotation=0, audio_seconds=0, **options):
    import av

    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 30, {"crf": "8"})
        encoder = stream.codec_context
        encoder.height, encoder.width, _ = frames[0].shape
        encoder.pix_fmt = "yuv444p" if encoder.height % 2 or encoder.width % 2 else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        if audio_seconds:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate = 8000
            container.mux([*sound.encode(samples), *sound.encode()])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path
