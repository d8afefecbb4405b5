"""One frame of a scene, looked at by itself."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst
from fastsr.model.filters import TENT, averaged, inpainted
from fastsr.model.motion import Motion
from fastsr.model.photometry import Photometry
from fastsr.scene.scene import Scene


def alone(scene: Scene, n: int) -> Scene:
    """The frame `used[n]` as its own reference: at rest, in its own channels, and at its own exposure."""
    scene = replace(scene, request=replace(scene.request, flaws=replace(scene.request.flaws, transients=None)))
    colour = replace(scene.colour, basis=np.eye(scene.request.channels))
    return replace(
        scene.only([n]), colour=colour, motion=Motion("given", np.eye(3)[None]), photometry=Photometry.equal(1)
    )


def picture(burst: Burst) -> ndarray:
    """A one-frame burst as (C, h, w) values, with a mosaic's missing colours and any holes filled in."""
    values, known = burst.planes[:, 0], (burst.weights > 0).astype(np.float32)
    if burst.mosaic is not None:
        values, known = averaged(values.repeat(3, 0), known * burst.mosaic, TENT)
    return inpainted(values.copy(), known, 0.02)
