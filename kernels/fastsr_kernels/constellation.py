"""The rigid motion that lays a few points on a picture, as when star fields are matched."""

import math

import numpy as np
from numpy import ndarray

from fastsr_kernels.jit import helper, kernel


@kernel
def match_points(image: ndarray, anchors: ndarray, points: ndarray, strengths: ndarray) -> tuple[complex, complex]:
    """The turn a and shift b that maximise the sum of `strengths * image[a * points + b]`, all as row + i column.

    Each pair among the first `len(anchors)` points is tried on each pair of `anchors` that is as far apart.
    """
    best, turn, shift = -np.inf, 1 + 0j, 0j
    spans = np.abs(anchors.reshape(-1, 1) - anchors)
    for p in range(min(len(anchors), len(points))):
        for q in range(p):
            span = abs(points[q] - points[p])
            for i in range(len(anchors)):
                for j in range(len(anchors)):
                    if i != j and abs(spans[i, j] - span) < math.sqrt(2):
                        a = (anchors[j] - anchors[i]) / (points[q] - points[p]) * span / spans[i, j]
                        b = (anchors[i] + anchors[j] - a * (points[p] + points[q])) / 2
                        score = _overlay(image, points, strengths, a, b)
                        if score > best:
                            best, turn, shift = score, a, b
    return turn, shift


@helper
def _overlay(image: ndarray, points: ndarray, strengths: ndarray, turn: complex, shift: complex) -> float:
    score = 0.0
    for n in range(len(points)):
        place = turn * points[n] + shift + (0.5 + 0.5j)
        if 0 <= place.real < image.shape[0] and 0 <= place.imag < image.shape[1]:
            score += strengths[n] * image[int(place.real), int(place.imag)]
    return score
