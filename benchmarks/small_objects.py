"""Counts how often a small, fast object on a slowly moving real background is recovered.

An object is a textured disc 12 to 20 px across that moves 40 to 150 px. It counts if the median
endpoint error on it is under 2 px.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from tabulate import tabulate

import flowjax
from flowjax.metrics import endpoint_error

SIZE = 256, 384


class Trial(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    inside: np.ndarray
    motion: np.ndarray


def crop(rng: np.random.Generator, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    top, left = rng.integers(np.subtract(image.shape[:2], size) + 1)
    return image[top : top + size[0], left : left + size[1]]


def draw_texture(rng: np.random.Generator, images: list[np.ndarray], side: int) -> np.ndarray:
    """Noise, blotches, or a piece of a real picture that has some contrast."""
    kind = rng.integers(3)
    if kind < 2:
        return cv2.resize(rng.uniform(0, 255, (*[(side, 5)[kind]] * 2, 3)), (side, side))
    while (piece := crop(rng, images[rng.integers(len(images))], (side, side))).std(
        (0, 1)
    ).max() < 20:
        pass
    return piece


def make_trial(images: list[np.ndarray], seed: int) -> Trial:
    """Both motions are fractional, so no patch is an exact copy."""
    rng = np.random.default_rng(seed)
    background, side = crop(rng, images[seed % len(images)], SIZE), rng.integers(12, 21)
    y, x = np.indices((side, side)) - (side - 1) / 2
    disc = np.dstack([draw_texture(rng, images, side), np.ones((side, side))]).astype(np.float32)
    disc *= (np.hypot(x, y) <= side / 2)[..., None]
    turn = rng.uniform(0, 2 * np.pi)
    motion = rng.uniform(40, 150) * np.array([np.cos(turn), np.sin(turn)])
    start = rng.uniform(
        8 - motion.clip(max=0), np.subtract(SIZE[::-1], side + 8) - motion.clip(0)
    ).round()

    def moved(image: np.ndarray, shift: np.ndarray, border: int) -> np.ndarray:
        return cv2.warpAffine(
            image, np.column_stack([np.eye(2), shift]), SIZE[::-1], borderMode=border
        )

    layers = [moved(disc, place, cv2.BORDER_CONSTANT) for place in (start, start + motion)]
    grounds = background, moved(background, rng.uniform(-3, 3, 2), cv2.BORDER_REFLECT)
    frames = (
        np.rint(ground * (1 - layer[..., 3:]) + layer[..., :3]).astype(np.uint8)
        for ground, layer in zip(grounds, layers, strict=True)
    )
    return Trial(*frames, layers[0][..., 3] > 0.5, motion)


def recovered(estimate: Callable[..., np.ndarray], trial: Trial) -> bool:
    return np.median(endpoint_error(estimate(*trial[:2])[trial.inside], trial.motion)) < 2


def dis(*frames: np.ndarray) -> np.ndarray:
    grey = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
    return cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*grey, None)


def main(arguments: argparse.Namespace) -> None:
    images = [flowjax.read_image(path) for path in arguments.backgrounds]
    trials = [make_trial(images, seed) for seed in range(arguments.trials)]
    methods = {
        "s2f": flowjax.load("s2f"),
        "s2f, one round": flowjax.load("s2f", iterations=1),
        "DIS": dis,
    }
    methods |= {weights: flowjax.load(weights=weights) for weights in arguments.weights}
    rows = [(name, sum(recovered(method, t) for t in trials)) for name, method in methods.items()]
    print(tabulate(rows, ["method", f"recovered, of {len(trials)}"], "github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backgrounds", nargs="+", help="real pictures of at least 256x384")
    parser.add_argument("--weights", nargs="*", default=[], help="learned models to compare")
    parser.add_argument("--trials", type=int, default=50)
    main(parser.parse_args())
