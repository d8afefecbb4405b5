"""The pilot of a burst whose frames differ in their blur."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Alignment, Comparison
from fastsr.estimate.motion.registration import luma_gain
from fastsr.estimate.pilot import Pilot, luma_data_term, refined_warp
from fastsr.estimate.pyramid import Level
from fastsr.model.geometry import Grid, Indices, shifting
from fastsr.model.linear_light import as_if_blurred_after_the_curve
from fastsr.model.photometry import Transfer
from fastsr.optim.reconstruct import Quadratic, reconstruct
from fastsr.scene.scene import Scene

# The prior's weights. Kernels fitted to a smoothed image come out too thin, and optics on a rough one too narrow.
_FOR_KERNELS, _FOR_OPTICS = 0.005, 0.035
_COLD_STEPS, _WARM_STEPS = 9, 6


@dataclass(frozen=True)
class ShakenComparison(Comparison):
    """Each frame has a template of its own, blurred as that frame is."""

    parts: tuple[Comparison, ...] = ()

    def __getitem__(self, frames: Indices) -> "ShakenComparison":
        chosen = np.arange(len(self.parts))[frames]
        return replace(self, level=self.level[frames], parts=tuple(self.parts[k] for k in chosen))

    def block_sums(self, alignment: Alignment, block: int) -> ndarray:
        return np.concatenate([part.block_sums(alignment[k : k + 1], block) for k, part in enumerate(self.parts)])


class ShakenPilot(Pilot):
    """Solved with the scene's blur, so that it is free of shake as well as of aliasing."""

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


def solve_shaken_pilot(
    scene: Scene, window: Grid, margin: int, start: ndarray | None = None, last: bool = False
) -> ShakenPilot:
    """Minimises |A x - y|² + weight * |gradient x|², from `start` if given. The `last` is for measuring the optics."""
    data, energy = luma_data_term(scene, window.padded(margin), scene.blur), scene.colour.energies[0]
    weight = min((_FOR_OPTICS if last else _FOR_KERNELS) * (scene.noise.sigma * window.zoom) ** 2 / energy, 10) + 1e-4
    prior = Quadratic(np.full(1, weight))
    steps, image = (_COLD_STEPS, None) if start is None else (_WARM_STEPS, start.copy())
    image = reconstruct(data, prior, [steps], image=image).image
    if scene.transfer:  # a smear before the curve widens the highlights
        luma = Transfer(scene.transfer.zero, scene.transfer.unit / luma_gain(scene))
        data = data.with_planes(as_if_blurred_after_the_curve(data.burst, data.operator, image, luma))
        image = reconstruct(data, prior, [_WARM_STEPS], image=image).image
    return ShakenPilot(window, data, prior, image, scene.psf, refined_warp(scene, data, image))
