"""Each frame's path, given the image: the k >= 0 of sum 1 with the least `|W^1/2 (y - S (k * x))|² + s |gradient k|²`.

That is quadratic in k. Its gradient is exact: the residual correlated with the image. Its Hessian is taken from the
image's power spectrum, so that it is a filter and all frames share the work. Repeating the step converges on the exact
constrained minimum. Kernels are (N, M, k, k), for N frames and M regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from fastsr.estimate.pilot import Pilot
from fastsr.estimate.shake.paths import is_long
from fastsr.model.blur import Blur
from fastsr.model.convolution import convolution_by
from fastsr.model.geometry import shifting
from fastsr.model.sampler import Sampler
from fastsr.model.shake import ShakenSampler, convolved, deltas
from fastsr.optim.circulant import slope_power
from fastsr.threads import mapped
from fastsr_kernels import nonnegative

_STEPS = 10  # of the solver, for each tap across a kernel
_FAINT = 0.02  # of a kernel's largest tap
_DAMPING = 0.002  # of the curvature along a shift by one cell, as is the next
_SETTLED = 4e-4  # slopes that differ by less are equal
_RELAXATION = 1.6  # of each step: the image has taken up some of the kernels' error
_POOLING = 0.3  # the weight, in each region, of the mean of all regions


@dataclass(frozen=True)
class Misfit:
    """A change d of a kernel changes its misfit by `d @ (hessian * d) - 2 * descent @ d`."""

    hessian: ndarray  # (N, M, m, m // 2 + 1): the spectrum of a filter on a periodic m x m lattice
    descent: ndarray  # (N, M, k, k)

    def minimum(self, kernels: ndarray, smoothness: float, scale: tuple[float, float]) -> ndarray:
        """From the `kernels` measured around. `smoothness` weighs the squared differences of the long ones."""
        hessian, rhs = pooled(self.hessian), pooled(_filtered(kernels, self.hessian) + _RELAXATION * self.descent)
        kernels = _least(hessian, rhs, kernels)
        weights = smoothness * is_long(kernels, scale)[:, None, None, None]
        return _least(hessian + weights * slope_power((hessian.shape[2],) * 2), rhs, kernels)

    def centred(self, kernels: ndarray, reference: int) -> tuple[ndarray, ndarray]:
        """The kernels without what `off_centre` finds, and each frame's mean of that.

        Moving a kernel by a fraction of a cell would blur it, so the nearest one in its effect is fitted instead.
        """
        (common, own), side = off_centre(kernels, reference), self.hessian.shape[2]
        centres, hessian = common + own[:, None], pooled(self.hessian)
        down = np.exp(2j * np.pi * centres[..., :1] * fft.fftfreq(side))
        across = np.exp(2j * np.pi * centres[..., 1:] * fft.rfftfreq(side))
        moved = _least(hessian, _filtered(kernels, hessian * down[..., None] * across[..., None, :]), kernels)
        return balanced(moved), centres.mean(1)


def measure(pilots: Sequence[Pilot], blur: Blur) -> Misfit:
    """Around the paths of `blur`, whose size is the limit. There is a pilot for each region, or several for the one."""
    measured = mapped(partial(_measure, blur=blur), pilots, threaded=True)
    hessian, descent = (np.stack(each, 1) for each in zip(*measured, strict=True))
    if blur.paths.shape[1] == 1:
        hessian, descent = hessian.sum(1, keepdims=True), descent.sum(1, keepdims=True)
    roughness = slope_power((hessian.shape[2],) * 2)
    # The damping holds a kernel back where the image has no power.
    return Misfit(hessian + _DAMPING * (hessian * roughness).mean((2, 3), keepdims=True, dtype=float) + 1e-20, descent)


def _measure(pilot: Pilot, blur: Blur) -> tuple[ndarray, ndarray]:
    camera, radius = convolution_by(convolved(pilot.psf, np.outer(blur.basis, blur.basis))), blur.paths.shape[-1] // 2
    burst, weights, grid, count = pilot.burst, pilot.data.weights, pilot.grid, len(blur.paths)
    sharp, maps = camera.apply(pilot.image), shifting(camera.shift) @ grid.matrix @ burst.warp.maps
    layout = (maps, burst.warp.flow, burst.frame_shape, grid.shape, camera.radius + radius + 0.5)
    residuals = (burst.planes - pilot.predicted) * (pilot.predicted != 0)
    scattered = ShakenSampler(*layout, deltas(count, 0)).adjoint_in_parts(residuals, weights, count)[:, 0]
    detail = Sampler(*layout).sample((sharp - np.roll(sharp, 1, 1)) ** 2 + (sharp - np.roll(sharp, 1, 2)) ** 2)
    amounts = np.einsum("nij,nij->n", weights, detail[0])
    inner = np.s_[camera.radius : grid.shape[0] - camera.radius, camera.radius : grid.shape[1] - camera.radius]
    power = _power(sharp[0][inner], fft.next_fast_len(max(4 * radius + 2, 16), real=True))
    return amounts[:, None, None] * power, _correlations(scattered, sharp[0] - sharp.mean(), radius)


def pooled(terms: ndarray) -> ndarray:
    """Each region's terms of the misfit with some of the others', which settle its kernel if it is blank."""
    return terms + _POOLING * terms.mean(1, keepdims=True) if terms.shape[1] > 1 else terms


def least_kernels(gram: ndarray, rhs: ndarray, start: ndarray) -> ndarray:
    """The k >= 0 of sum 1 with the least `k @ G @ k - 2 * rhs @ k`, where G[p, q] is `gram[..., p - q]`."""
    size = rhs.shape[-1]
    units = np.ptp(gram[..., size - 2 : size + 1, size - 2 : size + 1], axis=(-2, -1), keepdims=True) + 1e-30
    gram = np.broadcast_to((gram - gram.max((-2, -1), keepdims=True)) / units, (*rhs.shape[:-2], *gram.shape[-2:]))
    rhs = (rhs - rhs.max((-2, -1), keepdims=True)) / units
    gram, rhs, found = (
        np.array(each, np.float32, order="C").reshape(-1, *each.shape[-2:]) for each in (gram, rhs, start)
    )
    nonnegative.minimise(gram, rhs, np.full(len(rhs), _SETTLED), _STEPS * size, found)
    return (found / found.sum((1, 2), keepdims=True)).reshape(start.shape)


def off_centre(kernels: ndarray, reference: int) -> tuple[ndarray, ndarray]:
    """Shifts that are no blur: the reference's centres of mass, (M, 2), and each frame's mean beyond those, (N, 2)."""
    centres = centres_of_mass(kernels)
    return centres[reference], (centres - centres[reference]).mean(1)


def centres_of_mass(kernels: ndarray) -> ndarray:
    """(..., 2), from the middle of each kernel of sum 1."""
    offsets = np.arange(kernels.shape[-1]) - kernels.shape[-1] // 2
    return np.stack([kernels.sum(-1) @ offsets, kernels.sum(-2) @ offsets], -1)


def balanced(kernels: ndarray) -> ndarray:
    """Without the faintest taps, and with the rest tilted to put each frame's mean centre of mass in the middle."""
    kernels = kernels * (kernels >= _FAINT * kernels.max((2, 3), keepdims=True))
    kernels /= kernels.sum((2, 3), keepdims=True)
    offsets, means = np.indices(kernels.shape[2:]) - kernels.shape[2] // 2, kernels.mean(1)
    moments = np.einsum("nij,aij,bij->nab", means, offsets, offsets) + 1e-3 * np.eye(2)
    tilts = np.linalg.solve(moments, centres_of_mass(means)[..., None])[..., 0]
    kernels = kernels * np.maximum(1 - np.tensordot(tilts, offsets, 1), 0.1)[:, None]
    return (kernels / kernels.sum((2, 3), keepdims=True)).astype(np.float32)


def _filtered(kernels: ndarray, spectra: ndarray) -> ndarray:
    size, shape = kernels.shape[-1], (spectra.shape[2],) * 2
    return fft.irfft2(fft.rfft2(kernels.astype(float), shape) * spectra, shape)[..., :size, :size]


def _least(hessian: ndarray, rhs: ndarray, start: ndarray) -> ndarray:
    size, side = rhs.shape[-1], hessian.shape[2]
    lags = np.arange(1 - size, size) % side
    return least_kernels(fft.irfft2(hessian, (side, side))[..., lags[:, None], lags], rhs, start)


def _power(image: ndarray, side: int) -> ndarray:
    """The power spectrum, by Welch's method on the slopes, of the image scaled to a mean squared slope of 1."""
    slopes = np.array([np.diff(image, axis=0)[:, 1:], np.diff(image, axis=1)[1:]])
    slopes = np.pad(slopes, [(0, 0), *((0, max(side - size, 0)) for size in slopes.shape[1:])])
    taper = np.sin(np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side) ** 1.5
    step = 2 * side // 3
    tiles = sliding_window_view(slopes, (side, side), (1, 2))[:, ::step, ::step] * np.outer(taper, taper)
    power = (np.abs(fft.rfft2(tiles)) ** 2).sum((0, 1, 2))
    roughness = slope_power((side, side))
    roughness[0, 0] = roughness[0, 1]
    return power / (fft.irfft2(power, (side, side))[0, 0] + np.float32(1e-20)) / roughness


def _correlations(scattered: ndarray, image: ndarray, radius: int) -> ndarray:
    """out[k, t] is the sum over q of scattered[k, q] * image[q - t], less what is the same for all t."""
    shape = tuple(fft.next_fast_len(size, real=True) for size in image.shape)
    lags = np.arange(-radius, radius + 1)
    mirror, out = fft.rfft2(image, shape).conj(), np.empty((len(scattered), len(lags), len(lags)), np.float32)
    for own, residual in zip(out, scattered, strict=True):  # one at a time stays in the cache
        rows = fft.ifft(fft.rfft2(residual, shape) * mirror, axis=0, overwrite_x=True)[lags % shape[0]]
        own[:] = fft.irfft(rows, shape[1])[:, lags % shape[1]]
    return out - out.mean((1, 2), keepdims=True)
