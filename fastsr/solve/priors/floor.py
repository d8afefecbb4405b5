"""Keeping a scene of lights from dipping below its dark ground, which is what stops stars from ringing."""

import numpy as np
from numpy import ndarray

from fastsr.model.filters import dilated, eroded
from fastsr.scene.burst import mixed
from fastsr.scene.scene import Scene

_GRIPS = np.array([0.034, 0.004], np.float32)  # of the data's weight: where the image ever dipped, and elsewhere
_VISIBLE = 2  # noise levels
_REACH = 2  # of a ring, in blur widths
_OWN_RING = 0.1  # share of a light's rise by which even the blurred picture may dip beside it
_DEEPENING = 3  # times its depth in the blurred picture, by which a valley may deepen


class Floor:
    """A bound on each channel, from a `blurred` picture of the frames, by ADMM. It idles until there is a ring."""

    def __init__(self, scene: Scene, blurred: ndarray) -> None:
        self._scene = scene
        self._level = -np.inf if scene.sky is None else _level(scene, scene.sky, mixed(scene.basis.T, blurred))
        self._debt: ndarray | None = None  # the scaled multiplier, in the camera's channels
        self._dipped = np.zeros(blurred.shape[1:], bool)

    def is_broken(self, image: ndarray) -> bool:
        scene = self._scene
        return scene.sky is not None and (self._level - mixed(scene.basis.T, image)).max() > _VISIBLE * scene.noise

    def enforced(self, image: ndarray) -> ndarray:
        """With what the rounds have left of the rings cut off."""
        if self._debt is None:
            return image
        return mixed(self._scene.basis, np.maximum(mixed(self._scene.basis.T, image), self._level))

    def hold_up(self, image: ndarray, stencil: ndarray, factors: ndarray) -> ndarray | None:
        """Tie the image to an allowed one for a round: adds to the prior's `stencil`, and returns the pull."""
        if self._debt is None and not self.is_broken(image):
            return None
        scene = self._scene
        wanted = mixed(scene.basis.T, image) + (0 if self._debt is None else self._debt)
        allowed = np.maximum(wanted, self._level)
        self._debt = wanted - allowed
        self._dipped = self._dipped | (self._debt < 0).any(0)
        grip = np.where(self._dipped, *np.float32(scene.density) * _GRIPS)
        stencil[0] += grip
        return grip * factors[:, None, None] * mixed(scene.basis, allowed - self._debt)


def _level(scene: Scene, sky: float, channels: ndarray) -> ndarray:
    """The darkest value nearby; less in a valley, whose blurred depth is only a part of its own."""
    radius = round(_REACH * scene.blur) + 1
    ground = np.minimum(channels, sky)  # a gap between two lights may be as dark as the sky
    filled = eroded(dilated(ground, 2 * radius), 2 * radius)
    lifted = np.minimum(ground + _OWN_RING * (dilated(channels, 2 * radius) - filled) + scene.noise, filled)
    return eroded(lifted, radius) - _DEEPENING * dilated(filled - lifted, 1) - scene.noise
