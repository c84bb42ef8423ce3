"""Slow, plain float64 versions of the ops, written from their definitions."""

import math

import numpy as np


def convolve(x, kernel, stride=1, dilation=1):
    reach = [dilation * (side // 2) for side in kernel.shape[:2]]
    padded = np.pad(x.astype(float), [(0, 0), (reach[0],) * 2, (reach[1],) * 2, (0, 0)])
    height, width = x.shape[1:3]
    total = sum(
        padded[:, i * dilation :, j * dilation :][:, :height, :width] @ kernel[i, j]
        for i, j in np.ndindex(kernel.shape[:2])
    )
    return total[:, ::stride, ::stride]


def bilinear(image, x, y):
    total = 0.0
    for row in (math.floor(y), math.floor(y) + 1):
        for column in (math.floor(x), math.floor(x) + 1):
            if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
                total += image[row, column] * (1 - abs(y - row)) * (1 - abs(x - column))
    return total


def correlation_lookup(features1, features2, targets, radius, factors=(), levels=4):
    """Builds each pixel's whole map of scores, weights it, pools it, and samples it."""
    height, width, channels = features1.shape
    strips, by_distance = len(factors) + 1, [1, *factors]
    offsets = range(-radius, radius + 1)
    result = np.zeros((height, width, levels, len(offsets) ** 2))
    for y, x in np.ndindex(height, width):
        scores = features2.astype(float) @ features1[y, x] / math.sqrt(channels)
        for row in range(height):
            scores[row] *= by_distance[abs(y * strips // height - row * strips // height)]
        for level in range(levels):
            u, v = targets[y, x].astype(float) / 2**level
            result[y, x, level] = [bilinear(scores, u + i, v + j) for i in offsets for j in offsets]
            rows, columns = scores.shape[0] // 2, scores.shape[1] // 2
            scores = scores[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).sum((1, 3)) / 4
    return result.reshape(height, width, -1)


def upsample_convex(flow, logits, factor):
    height, width, _ = flow.shape
    padded = np.pad(flow.astype(float), [(1, 1), (1, 1), (0, 0)])
    fine = np.zeros((height * factor, width * factor, 2))
    for y, x, i, j in np.ndindex(height, width, factor, factor):
        weights = np.exp(logits[y, x, factor * i + j :: factor**2].astype(float))
        neighbours = padded[y : y + 3, x : x + 3].reshape(9, 2)
        fine[factor * y + i, factor * x + j] = factor * weights @ neighbours / weights.sum()
    return fine
