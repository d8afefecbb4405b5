"""One frame of a scene, looked at by itself."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.filters import TENT, averaged, inpainted
from fastsr.scene.burst import Burst
from fastsr.scene.scene import Scene


def alone(scene: Scene, n: int) -> Scene:
    """The frame `used[n]` as its own reference: at rest, in its own channels, and given back at its own exposure."""
    scene = scene.only([n])
    old, gain, offset = scene.exposure, float(scene.exposure.gains[0]), float(scene.exposure.offsets[0])
    exposure = replace(
        old, zero=old.zero + old.unit * offset, unit=old.unit * gain, gains=np.ones(1), offsets=np.zeros(1)
    )
    limits = (scene.limits[0] - offset) / gain, (scene.limits[1] - offset) / gain
    basis = np.eye(len(scene.basis))
    return replace(scene, exposure=exposure, maps=np.eye(3)[None], model="given", flow=None, basis=basis, limits=limits)


def picture(burst: Burst) -> ndarray:
    """A one-frame burst as (C, h, w) values, with a mosaic's missing colours and any holes filled in."""
    values, known = burst.planes[:, 0], (burst.valid > 0).astype(np.float32)
    if burst.mosaic:
        values, known = averaged(values.repeat(3, 0), known * burst.mosaic.sites, TENT)
    return inpainted(values.copy(), known, 0.02)
