"""Dense flow, for what one homography per frame does not explain: parallax, people, rolling shutter, turbulence."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.motion.alignment import Alignment, Comparison, against_frame, at_rest
from fastsr.estimate.pyramid import Level
from fastsr.model.burst import Burst
from fastsr.model.filters import BOX, averaged, resample
from fastsr.model.geometry import Warp, shifting, zooming
from fastsr.model.operator import Operator
from fastsr.scene.scene import Scene
from fastsr_kernels.align import DD, DE, DR, EE, ONE, RE, RR, D, E, R
from fastsr_kernels.flow import improve_flow

_NOTICEABLE = 0.1  # pixels of local misalignment
_COARSEST = 12  # pixels on the shorter side


@dataclass(frozen=True)
class _Tuning:
    """See the kernel. `noise` is in units of the frames' noise."""

    noise: float
    slack: float
    smoothness: float
    ease: float
    warps: int
    sweeps: int


# A frame is aliased, so flow measured against it is kept smooth. Against the estimate it can follow detail.
_AGAINST_FRAME = _Tuning(noise=0.35, slack=0.06, smoothness=12.0, ease=0.03, warps=3, sweeps=8)
_AGAINST_ESTIMATE = _Tuning(noise=1.4, slack=0.1, smoothness=2.2, ease=0.012, warps=1, sweeps=20)


def local_motion_share(comparisons: list[Comparison], alignment: Alignment) -> float:
    """The share of the textured blocks, in a few frames, that a shift of their own would fit far better."""
    frames = np.unique(np.linspace(0, len(alignment.maps) - 1, 6).astype(int))
    blocks = [each[frames].block_sums(alignment[frames], 8) for each in comparisons]
    s = np.concatenate([sums.reshape(-1, sums.shape[-1]) for sums in blocks]).astype(float).T
    s = s[:, s[ONE] > 0.25 * s[ONE].max()]
    dd, dr, rr, de, re, ee = (
        s[both] - s[a] * s[b] / s[ONE]
        for both, a, b in ((DD, D, D), (DR, D, R), (RR, R, R), (DE, D, E), (RE, R, E), (EE, E, E))
    )
    texture = dd + rr + 1e-20
    usual = texture.sum() / max(texture.size, 1)
    dd, rr = dd + 0.02 * texture, rr + 0.02 * texture
    explained = (rr * de**2 - 2 * dr * de * re + dd * re**2) / (dd * rr - dr**2)
    textured = texture > 4 * (ee - explained)
    moved = textured & (explained > 0.7 * ee) & (explained > 0.5 * _NOTICEABLE**2 * (texture + 0.2 * usual))
    return float(max(moved.sum() - len(frames), 0) / max(textured.sum(), 20))  # one a frame may be a defect


def dense_flow(finest: Level, reference: int, alignment: Alignment, noise: float) -> ndarray:
    """Each frame against the reference frame, from no first guess. In the level's pixels."""
    levels = finest.pyramid(_COARSEST)
    return _descend(
        levels, reference, alignment, np.zeros((len(finest.values), 2, *levels[-1].shape), np.float32), noise
    )


def estimate_local_flow(scene: Scene, burst: Burst) -> Burst:
    """With the scene's flow, if that was measured on pixels larger than the burst's, measured on its own."""
    coarseness, noise = 1 / scene.motion.flow.grid.scale[0] if scene.motion.flow else 1, scene.noise.sigma
    if coarseness == 1 or len(scene.used) == 1:
        return burst
    levels, flow = [luma_level(burst)], burst.warp.flow
    while 2 * levels[-1].pixel < coarseness and min(levels[-1].shape) > 16:
        levels.append(levels[-1].halved())
        planes = flow.reshape(-1, *flow.shape[2:])
        flow = 0.5 * averaged(planes, np.ones_like(planes), BOX, 2)[0].reshape(-1, 2, *levels[-1].shape)
    maps = burst.warp.maps @ shifting(-burst.origins)
    return replace(burst, warp=Warp(burst.warp.maps, _descend(levels, burst.reference, at_rest(maps), flow, noise)))


def luma_level(burst: Burst) -> Level:
    level = Level(burst.planes[0], burst.weights, shifting(burst.origins))
    return level.smoothed() if burst.mosaic is not None else level


def refine_flow(burst: Burst, operator: Operator, image: ndarray, noise: float) -> Warp:
    """The flow of a one-plane burst, improved against the (1, H, W) high-res estimate, which is free of aliasing."""
    flow = burst.warp.flow.copy()
    for frames, template, sampler in operator.templates(image):
        own, level = flow[frames], Level(burst.planes[0, frames], burst.weights[frames], np.eye(3)[None])
        comparison = Comparison(level, template, np.eye(3), sampler.border)
        _improve(comparison, at_rest(sampler.maps), _AGAINST_ESTIMATE, noise, own)
        flow[frames] = own
    # Whatever the reference frame seems to move by, the estimate has drifted by.
    flow -= flow[burst.reference].copy()
    return Warp(burst.warp.maps, flow)


def _descend(levels: list[Level], reference: int, alignment: Alignment, flow: ndarray, noise: float) -> ndarray:
    for level in levels[::-1]:
        if flow.shape[2:] != level.shape:
            flow = resample(2 * flow, zooming(0.5, 0.5), level.shape)
        _improve(against_frame(level, reference), alignment, _AGAINST_FRAME, noise, flow)
        flow[reference] = 0
    return flow


def _improve(comparison: Comparison, alignment: Alignment, tuning: _Tuning, noise: float, flow: ndarray) -> None:
    terms = (float(tuning.noise * noise), tuning.slack, tuning.smoothness, tuning.ease)
    improve_flow(*comparison.arrays(alignment), terms, tuning.warps, tuning.sweeps, flow)
