"""One forward and one adjoint of 16 frames, against the reference with bilinear warps, built beforehand."""

import numpy as np
import pytest

import fastsr
from bench import reference
from bench.speed.measure import MOTIONS, burst


@pytest.mark.parametrize("scale", [2, 4])
@pytest.mark.parametrize("kind", MOTIONS)
def test_operator(race, kind, scale):
    shot = burst(384, scale, **MOTIONS[kind])
    shape, image = shot.frames.shape[1:], np.float32(shot.truth)
    ours = fastsr.ImagingModel(shape, scale=scale, motion=shot.motion, psf=shot.psf)
    theirs = reference.Model(shape, scale, shot.motion, shot.psf, order=1)

    def compare(*_):
        apart = np.sqrt(np.mean((ours.forward(image) - theirs.forward(image))[:, 8:-8, 8:-8] ** 2))
        assert apart < 2  # bilinear warps blur a little
        return f"{apart:.2f} levels apart"

    rivals = (lambda model=model: model.adjoint(model.forward(image)) for model in (ours, theirs))
    race(f"Operator, {kind}, x{scale}", *rivals, compare, charted=kind == "affine")
