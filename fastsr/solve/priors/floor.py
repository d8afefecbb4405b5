"""Keeping a scene of lights from dipping below its dark ground, which is what stops stars from ringing."""

import numpy as np
from numpy import ndarray

from fastsr.scene.burst import mixed
from fastsr.scene.scene import Scene

_GRIP = 0.06  # of the data's weight
_VISIBLE = 2  # noise levels


class Floor:
    """The bound `image >= scene.floor`, by ADMM. It lies idle until the image first rings."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._level = scene, -np.inf if scene.floor is None else scene.floor
        self._debt: ndarray | None = None  # the scaled multiplier, in the camera's channels

    def is_broken(self, image: ndarray) -> bool:
        scene = self._scene
        return scene.floor is not None and bool(
            mixed(scene.basis.T, image).min() < scene.floor - _VISIBLE * scene.noise
        )

    def enforced(self, image: ndarray) -> ndarray:
        """With what the rounds have left of the rings cut off."""
        if self._debt is None:
            return image
        scene = self._scene
        return mixed(scene.basis, np.maximum(mixed(scene.basis.T, image), self._level))

    def hold_up(self, image: ndarray, stencil: ndarray, factors: ndarray) -> ndarray | None:
        """Tie the image to an allowed one for a round: adds to the prior's `stencil`, and returns the pull."""
        if self._debt is None and not self.is_broken(image):
            return None
        scene = self._scene
        wanted = mixed(scene.basis.T, image) + (0 if self._debt is None else self._debt)
        allowed = np.maximum(wanted, self._level)
        self._debt, grip = wanted - allowed, _GRIP * scene.density
        stencil[0] += grip
        return grip * factors[:, None, None] * mixed(scene.basis, allowed - self._debt)
