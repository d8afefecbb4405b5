"""The pilot of a burst whose frames differ in their blur."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Alignment, Comparison
from fastsr.estimate.photometry.colour import luma_gain
from fastsr.estimate.pilot import Pilot, luma_data_term, refined_warp
from fastsr.estimate.pyramid import Level
from fastsr.model.burst import Burst
from fastsr.model.geometry import Grid, Indices, shifting
from fastsr.model.linear_light import as_if_blurred_after_the_curve
from fastsr.model.operator import Operator
from fastsr.model.photometry import Transfer
from fastsr.optim.data_term import DataTerm
from fastsr.optim.reconstruct import Quadratic, minimise
from fastsr.scene.scene import Scene

_WEIGHT = 0.035  # of the prior: kernels fitted to a smoother image come out too thin, optics on a rougher too narrow
_COLD_STEPS, _WARM_STEPS = 8, 4


@dataclass(frozen=True)
class ShakenComparison(Comparison):
    """Each frame has a template of its own, blurred as that frame is."""

    parts: tuple[Comparison, ...] = ()

    def __getitem__(self, frames: Indices) -> "ShakenComparison":
        chosen = np.arange(len(self.parts))[frames]
        return replace(self, level=self.level[frames], parts=tuple(self.parts[k] for k in chosen))

    def block_sums(self, alignment: Alignment, block: int) -> ndarray:
        return np.concatenate([part.block_sums(alignment[k : k + 1], block) for k, part in enumerate(self.parts)])


@dataclass(frozen=True)
class ShakenPilot(Pilot):
    """Solved with the scene's blur, so that it is free of shake as well as of aliasing."""

    recorded: Burst | None = None  # before any correction for the transfer curve
    known: ndarray | None = None  # `predicted`, if the solver kept it

    @cached_property
    def predicted(self) -> ndarray:
        return self.data.predict(self.image, self.known)

    def comparison(self, weights: ndarray | None = None) -> Comparison:
        level = Level(
            self.burst.planes[0], self.data.weights if weights is None else weights, shifting(self.burst.origins)
        )
        common, parts = Comparison(level, self.image, self.grid.matrix, flow=self.warp.flow), {}
        for frames, template, sampler in self.data.operator.templates(self.image):
            for k, to_grid in zip(np.arange(len(level.values))[frames], sampler.maps, strict=True):
                to_template = to_grid @ np.linalg.inv(self.burst.warp.maps[k])
                parts[k] = replace(common[k : k + 1], template=template, to_template=to_template, border=sampler.border)
        return ShakenComparison(**vars(common), parts=tuple(parts[k] for k in sorted(parts)))


def solve_shaken_pilot(scene: Scene, window: Grid, margin: int, start: ndarray | None = None) -> ShakenPilot:
    """Minimises |A x - y|² + weight * |gradient x|², from `start` if given."""
    return _solved(scene, window, luma_data_term(scene, window.padded(margin), scene.blur), start)


def solve_again(scene: Scene, before: Scene, pilot: ShakenPilot) -> ShakenPilot:
    """On from a pilot of the scene as it was `before`, with its samples and their weights."""
    burst, new, old = pilot.recorded or pilot.burst, scene.photometry, before.photometry
    gains, offsets = old.gains / new.gains, (old.offsets - new.offsets) / new.gains * luma_gain(scene)
    planes = burst.planes * np.float32(gains[:, None, None]) + np.float32(offsets[:, None, None])
    warp = replace(burst.warp, maps=scene.motion.maps @ np.linalg.inv(before.motion.maps) @ burst.warp.maps)
    operator = Operator(warp, burst.frame_shape, pilot.grid, scene.blur)
    data = DataTerm(operator, replace(burst, planes=planes, warp=warp), pilot.data.weights)
    data.coverage = pilot.data.coverage  # only guides the steps
    return _solved(scene, pilot.window, data, pilot.image)


def _solved(scene: Scene, window: Grid, data: DataTerm, start: ndarray | None) -> ShakenPilot:
    weight = _WEIGHT * (scene.noise.sigma * window.zoom) ** 2 / scene.colour.energies[0]
    prior, recorded = Quadratic(np.full(1, min(weight, 10) + 1e-4)), data.burst
    steps, image = (_COLD_STEPS, data.average()) if start is None else (_WARM_STEPS, start.copy())
    predicted = minimise(data, prior, image, None, steps)
    if scene.transfer:  # a smear before the curve widens the highlights
        luma = Transfer(scene.transfer.zero, scene.transfer.unit / luma_gain(scene))
        data = data.with_planes(as_if_blurred_after_the_curve(data.burst, data.operator, image, luma))
        predicted = minimise(data, prior, image, predicted, _WARM_STEPS)
    return ShakenPilot(window, data, prior, image, scene.psf, refined_warp(scene, data, image), recorded, predicted)
