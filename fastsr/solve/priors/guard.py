"""Smoothing that spares no edge, for where the frames deserve less trust than the edge-aware prior gives them."""

import math

import numpy as np
from numpy import ndarray

from fastsr.model.blur import gaussian_taps, smooth
from fastsr.model.filters import dilated
from fastsr.scene.scene import Scene
from fastsr_kernels.membrane import add_membrane

_THIN, _THIN_WEIGHT = 0.4, 0.004  # under this share of the samples
_BLOWN, _BLOWN_WEIGHT = 0.15, 0.05  # this near to white
_BESIDE = 1.5  # low-res pixels from a blown highlight, in which its cut edge would ring
# Times the weight that Wiener's filter would give the scene's `edge_error`. Flow is refined after that is measured.
_USUALLY, _BY_HIGHLIGHTS, _AMONG_STARS = 0.15, 0.6, 4
_CHANCE = 0.001  # of that error is left by motion that is refined later
_DAZZLING = (250, 600)  # peak over noise, through which lights on a dark ground come to show every error


class Guard:
    """`usual` is a typical sample's weight, and `blurred` a picture of the frames."""

    def __init__(self, scene: Scene, blurred: ndarray, usual: float) -> None:
        area = math.prod(scene.request.grid.scale)
        dazzle = (
            0.0 if scene.sky is None else float(np.interp((scene.peak - scene.sky) / scene.noise, _DAZZLING, (0, 1)))
        )
        wiener = max(scene.edge_error - _CHANCE * (1 - dazzle), 0) * area * usual / scene.caution
        everywhere = 0.0 if scene.flow else wiener * max(_USUALLY, dazzle * _AMONG_STARS)
        # Where the other frames are weighed out, there is less disagreement to smooth.
        self._by_coverage = _THIN * usual * scene.density, _THIN_WEIGHT * usual, everywhere / (usual * scene.density)
        self._highlights = []
        brightness = blurred[:1] * np.float32(scene.basis[0, 0])
        if brightness.max() > scene.limits[1] - _BLOWN:
            headroom, reach = np.maximum(scene.limits[1] - brightness, 0), round(_BESIDE * scene.request.grid.zoom)
            self._highlights.append((headroom[0], _BLOWN, _BLOWN_WEIGHT * usual))
            if (extra := wiener * _BY_HIGHLIGHTS - everywhere) > _THIN_WEIGHT * usual:
                beside = smooth(dilated((headroom < _BLOWN / 3).astype(np.float32), reach), gaussian_taps(reach / 2))
                self._highlights.append((1 - beside[0], 1.0, extra))

    def add_to(self, stencil: ndarray, coverage: ndarray) -> None:
        add_membrane(coverage, *self._by_coverage, stencil)
        for highlight in self._highlights:
            add_membrane(*highlight, 0.0, stencil)
