"""A camera blurs light, and then bends it into sRGB values. The solve stays in those values, where noise is even."""

import numpy as np
from numpy import ndarray

from fastsr.scene.burst import mixed
from fastsr.solve.problem import Problem
from fastsr.srgb import to_linear, to_srgb


def as_if_blurred_after_the_curve(problem: Problem, image: ndarray) -> ndarray:
    """The frames, less what blurring `image` in linear light rather than in stored values adds to them."""
    scene, forward = problem.scene, problem.operator.forward
    assert scene.srgb
    zero, unit = scene.srgb
    stored = np.clip(zero + unit * mixed(scene.basis.T, image), 0, 1)
    added = to_srgb(forward(to_linear(stored))) - forward(stored)
    return problem.burst.planes - mixed(scene.basis / unit, added)
