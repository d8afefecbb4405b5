"""A peer built from OpenCV: coarse-to-fine ECC, a warp-blur-decimate operator, and total variation by reweighted CG.

All is float32. It must be told the blur and the prior's weight. Maps are 2 x 3, on (x, y), from frame to reference.
"""

import cv2
import numpy as np

_COARSEST = 48  # pixels on the shorter side
_SOFTNESS = 3.0  # grey levels of slope, below which total variation turns quadratic
_ENOUGH = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)


def _pyramid(frame):
    levels = [frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)]
    while min(levels[-1].shape) >= 2 * _COARSEST:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels[::-1]


def register(frames, reference, kind):
    targets, maps = _pyramid(frames[reference]), []
    for frame in frames:
        found = np.eye(2, 3, dtype=np.float32)
        for level, target in zip(_pyramid(frame), targets, strict=True):
            found[:, 2] *= 2
            found = cv2.findTransformECC(level, target, found, kind, _ENOUGH, None, 5)[1]
        maps.append(found)
    return maps


class Operator:
    """OpenCV has no transposed warp, so the inverse warp serves as one."""

    def __init__(self, frame_shape, scale, maps, sigma):
        self.size, self.pixels = (frame_shape[1] * scale, frame_shape[0] * scale), np.s_[::scale, ::scale]
        self.warps = [np.column_stack([each[:, :2], scale * each[:, 2] + (scale - 1) / 2]) for each in maps]
        rest = np.sqrt(sigma**2 - 1 / 6)  # a bilinear warp supplies that much variance
        self.taps = cv2.getGaussianKernel(2 * round(3 * rest) + 1, rest, cv2.CV_32F)

    def _blurred(self, image):
        return cv2.sepFilter2D(image, -1, self.taps, self.taps, borderType=cv2.BORDER_CONSTANT)

    def forward(self, image):
        pulling = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        views = (cv2.warpAffine(image, warp, self.size, flags=pulling) for warp in self.warps)
        return np.array([self._blurred(view)[self.pixels] for view in views])

    def adjoint(self, frames):
        image, comb = np.zeros((2, *self.size[::-1], *frames.shape[3:]), np.float32)
        for warp, frame in zip(self.warps, frames, strict=True):
            comb[self.pixels] = frame
            image += cv2.warpAffine(self._blurred(comb), warp, self.size)
        return image


def _slopes(image):
    down, across = np.zeros_like(image), np.zeros_like(image)
    np.subtract(image[1:], image[:-1], out=down[:-1])
    np.subtract(image[:, 1:], image[:, :-1], out=across[:, :-1])
    return down, across


def _smoothing(image, penalty):
    """D' diag(penalty) D image, for the differences D."""
    down, across = (penalty * slope for slope in _slopes(image))
    total = -(down + across)
    total[1:] += down[:-1]
    total[:, 1:] += across[:, :-1]
    return total


def super_resolve(frames, scale, reference, sigma, weight, rounds, steps, rolls):
    frames = frames.astype(np.float32)
    maps = register(frames, reference, cv2.MOTION_AFFINE if rolls else cv2.MOTION_TRANSLATION)
    operator = Operator(frames.shape[1:3], scale, maps, sigma)
    image = cv2.resize(frames[reference], operator.size, interpolation=cv2.INTER_CUBIC)
    inside = np.float32(operator.forward(np.ones_like(image)) > 0.998)
    data_residual = operator.adjoint(inside * (frames - operator.forward(image)))  # the data's part of the residual
    for _ in range(rounds):
        energy = sum(slope * slope for slope in _slopes(image))
        penalty = weight / np.sqrt((energy.mean(2, keepdims=True) if image.ndim == 3 else energy) + _SOFTNESS**2)
        residual = data_residual - _smoothing(image, penalty)
        direction, norm = residual.copy(), np.vdot(residual, residual)
        for _ in range(steps):
            data = operator.adjoint(inside * operator.forward(direction))
            applied = data + _smoothing(direction, penalty)
            length = norm / np.vdot(direction, applied)
            image += length * direction
            data_residual -= length * data
            residual -= length * applied
            previous, norm = norm, np.vdot(residual, residual)
            direction = residual + norm / previous * direction
    return image
