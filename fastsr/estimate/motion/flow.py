"""Dense flow, for what one homography per frame does not explain: parallax, people, rolling shutter, turbulence.

It is a correction to the global motion: measured against the reference from coarse to fine, refined against the
estimate in each round of the solve, and shrunk to nothing wherever it is within its own uncertainty.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.flaws.codec import copied_share, unevenness
from fastsr.estimate.motion.alignment import Alignment, Comparison, against_frame, at_rest
from fastsr.estimate.motion.shading import without_shading
from fastsr.estimate.motion.strain import frame_weights
from fastsr.estimate.pyramid import Level
from fastsr.estimate.quantiles import quantile
from fastsr.model.burst import Burst
from fastsr.model.filters import BELL, BOX, averaged, resample
from fastsr.model.geometry import Grid, Warp, shifting, zooming
from fastsr.model.motion import Flow, Motion
from fastsr.model.operator import Operator
from fastsr.scene.scene import Scene
from fastsr.threads import mapped, shares
from fastsr_kernels.align import DD, DE, EE, ONE, RE, RR, D, E, R
from fastsr_kernels.flow import improve_flow

_SURE, _SLIGHT = 1.2, 0.01  # standard errors, and a share of the usual misfit that is not worth following
_COARSEST = 12  # pixels on the shorter side


@dataclass(frozen=True)
class _Tuning:
    """See the kernel. `noise` is in units of the frames' noise."""

    noise: float
    slack: float
    smoothness: float
    epsilon: float
    uncertainty: float  # pixels of flow that noise and aliasing would give a rigid scene


# A frame is aliased, so flow measured against it is kept smooth. Against the estimate it can follow detail.
_AGAINST_FRAME = _Tuning(noise=0.2, slack=0.06, smoothness=7.0, epsilon=0.05, uncertainty=0.07)
_AGAINST_ESTIMATE = _Tuning(noise=0.8, slack=0.1, smoothness=1.6, epsilon=0.012, uncertainty=0.04)
_WARPS, _FINEST_WARPS, _SWEEPS = 4, 2, 8


def local_motion(comparisons: list[Comparison], alignment: Alignment) -> float:
    """About the rms shift, in pixels, on which neighbouring blocks of a few frames agree. Steep blocks count more.

    Noise, aliasing and blur each push a block its own way, and so cancel in the product of two blocks' pushes.
    """
    frames, products = np.unique(np.linspace(0, len(alignment.maps) - 1, 6).astype(int)), []
    total = misfit = 1e-20
    for each in comparisons:
        s = np.moveaxis(each[frames].block_sums(alignment[frames], 8).astype(float), -1, 0)
        textures, errors = (
            s[both] - s[[D, R]] * s[other] / (s[ONE] + 1e-9) for both, other in (([DD, RR], [D, R]), ([DE, RE], [E]))
        )
        shifts = errors.sum((2, 3), keepdims=True) / (textures.sum((2, 3), keepdims=True) + 1e-20)
        pushes = (errors - shifts * textures) / np.sqrt(np.abs(textures.sum(0)) + 1e-20)
        products += [(way[..., 1:] * way[..., :-1]).sum(0).ravel() for way in (pushes, pushes.swapaxes(2, 3))]
        total, misfit = total + textures.sum(), misfit + quantile(s[EE] - s[E] ** 2 / (s[ONE] + 1e-9)) * s[EE].size
    agreements = np.concatenate(products)
    chance = _SURE * np.linalg.norm(agreements) + _SLIGHT * misfit
    return float(max(agreements.sum() - chance, 0) / total) ** 0.5


def estimate_flow(scene: Scene, overview: Level) -> Motion:
    """The scene's global motion, with a dense correction of each frame against the reference, on the overview.

    Frames that differ in blur cannot be compared so. Their flow starts at zero, and is found against the estimate.
    """
    if scene.blur.varies:
        still = np.zeros((len(scene.used), 2, 1, 1), np.float32)
        return Motion("flow", scene.motion.maps, Flow(still, Grid((0, 0), (1, 1), (1, 1))))
    alignment = Alignment(scene.motion.maps, scene.photometry.gains, scene.photometry.offsets)
    levels = without_shading(overview, scene.reference, alignment).pyramid(_COARSEST)
    start = np.zeros((len(overview.values), 2, *levels[-1].shape), np.float32)
    flow = _descend(levels, scene.reference, alignment, start, scene.noise.sigma / overview.pixel)
    top, left = overview.to_frame[0, :2, 2] + 0.5 - overview.pixel / 2
    grid = Grid((top, left), (1 / overview.pixel,) * 2, overview.shape)
    if overview.pixel == 1:
        uneven = unevenness(overview.values, alignment.gains)
    else:
        uneven = unevenness(scene.read(scene.selection.windows[0]).planes[0])
    weights = frame_weights(flow, scene.reference, max(uneven, copied_share(overview.values)))
    return Motion("flow", scene.motion.maps, Flow(flow * np.float32(overview.pixel), grid, weights))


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
        _improve(comparison, at_rest(sampler.maps), _AGAINST_ESTIMATE, noise, 1, own)
        flow[frames] = own
    # Whatever the reference frame seems to move by, the estimate has drifted by.
    flow -= flow[burst.reference].copy()
    return Warp(burst.warp.maps, _shrunk(flow, _AGAINST_ESTIMATE.uncertainty))


def _shrunk(flow: ndarray, uncertainty: float) -> ndarray:
    """Toward the global motion, wherever its local rms is within its own `uncertainty`: f / (1 + (u / rms)^4)."""
    power = np.einsum("ncij,ncij->nij", flow, flow)
    for _ in range(2):
        power = averaged(power, np.ones_like(power), BELL, 2)[0]
    gains = power**2 / (power**2 + np.float32(uncertainty**4))
    return flow * resample(gains[:, None], zooming(0.25, 0.25), (flow.shape[2], flow.shape[3]))


def _descend(levels: list[Level], reference: int, alignment: Alignment, flow: ndarray, noise: float) -> ndarray:
    for level in levels[::-1]:
        if flow.shape[2:] != level.shape:
            flow = resample(2 * flow, zooming(0.5, 0.5), level.shape)
        warps = _FINEST_WARPS if level is levels[0] else _WARPS
        whole, parts = against_frame(level, reference), shares(len(flow), level.values[0].size)
        pieces = [(whole[some], alignment[some], _AGAINST_FRAME, noise, warps, flow[some]) for some in parts]
        list(mapped(lambda piece: _improve(*piece), pieces))
        flow[reference] = 0
    return _shrunk(flow, _AGAINST_FRAME.uncertainty)


def _improve(
    comparison: Comparison, alignment: Alignment, tuning: _Tuning, noise: float, warps: int, flow: ndarray
) -> None:
    terms = (float(tuning.noise * noise), tuning.slack, tuning.smoothness, tuning.epsilon)
    improve_flow(*comparison.arrays(alignment), terms, warps, _SWEEPS, flow)
