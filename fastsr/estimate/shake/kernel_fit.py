"""Each frame's shake kernel, given the image.

The misfit is quadratic in a kernel. Its gradient is exact: the residual correlated with the image. Its
curvature is taken from the image's power spectrum, so that a step is a filter and all frames share the work.
Repeating the step converges on the exact constrained minimum.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from fastsr.model.burst import Burst
from fastsr.model.convolution import convolution_by
from fastsr.model.geometry import Grid, shifting
from fastsr.model.shake import ShakenSampler, deltas
from fastsr_kernels import nonnegative

_MOST_TAPS = 256
_FAINT = 0.02  # of a kernel's largest tap
_DAMPING = 0.002  # of the curvature along a shift by one cell, as is the next
_SETTLED = 4e-4  # a tap with less slope stays out


@dataclass(frozen=True)
class Misfit:
    """A change d of frame k's kernel changes its misfit by `d @ (curvature[k] * d) - 2 * pull[k] @ d`."""

    curvature: ndarray  # (N, m, m // 2 + 1): the spectrum of a filter on a periodic m x m lattice
    pull: ndarray  # (N, k, k)

    def __add__(self, other: "Misfit") -> "Misfit":
        return Misfit(self.curvature + other.curvature, self.pull + other.pull)

    def minimum(self, kernels: ndarray, smoothness: ndarray | float = 0.0) -> ndarray:
        """The best non-negative kernels of sum 1, from the `kernels` measured around.

        `smoothness`, one number or one for each frame, weighs a kernel's squared differences.
        """
        curvature = self._damped
        rough = np.reshape(smoothness, (-1, 1, 1)) * slope_power((curvature.shape[1],) * 2)
        return _least(curvature + rough, _filtered(kernels, curvature) + self.pull, kernels)

    def centred(self, kernels: ndarray) -> tuple[ndarray, ndarray]:
        """The kernels with their centres of mass in the middle, and where those were.

        Moving a kernel by a fraction of a cell would blur it, so the nearest one in its effect is fitted instead.
        """
        curvature, centres = self._damped, centres_of_mass(kernels)
        side = curvature.shape[1]
        down = np.exp(2j * np.pi * centres[:, :1] * fft.fftfreq(side))
        across = np.exp(2j * np.pi * centres[:, 1:] * fft.rfftfreq(side))
        moved = _least(curvature, _filtered(kernels, curvature * down[:, :, None] * across[:, None]), kernels)
        return _balanced(moved), centres

    @property
    def _damped(self) -> ndarray:
        """Held back where the image has no power."""
        roughness = slope_power((self.curvature.shape[1],) * 2)
        curvature = self.curvature.astype(float) + 1e-20
        curvature += _DAMPING * (curvature * roughness).mean((1, 2), keepdims=True)
        return curvature


def _filtered(kernels: ndarray, spectra: ndarray) -> ndarray:
    size, shape = kernels.shape[-1], (spectra.shape[1],) * 2
    return fft.irfft2(fft.rfft2(kernels.astype(float), shape) * spectra, shape)[:, :size, :size]


def _least(curvature: ndarray, pulls: ndarray, fallback: ndarray) -> ndarray:
    size, side = pulls.shape[-1], curvature.shape[1]
    lags = np.arange(1 - size, size) % side
    return least_kernels(fft.irfft2(curvature, (side, side))[:, lags[:, None], lags], pulls, fallback)


def least_kernels(couplings: ndarray, pulls: ndarray, fallback: ndarray) -> ndarray:
    """The non-negative k of sum 1 with the least `k @ G @ k - 2 * pulls[n] @ k`; G[p, q] is `couplings[n, p - q]`."""
    size = pulls.shape[-1]
    tolerances = _SETTLED * np.ptp(couplings[:, size - 2 : size + 1, size - 2 : size + 1], axis=(1, 2))
    stiffness = 1e3 * np.ptp(couplings, axis=(1, 2), keepdims=True) + 1e-30  # a penalty that holds the sum at 1
    couplings, pulls = (np.add(each, stiffness, dtype=float, order="C") for each in (couplings, pulls))
    found = np.zeros(pulls.shape, np.float32)
    nonnegative.minimise(couplings, pulls, tolerances.astype(float), _MOST_TAPS, found)
    sums = found.sum((1, 2), keepdims=True)
    return np.where(sums > 0.5, found / np.maximum(sums, 0.5), fallback)


def measure(image: ndarray, burst: Burst, weights: ndarray, grid: Grid, psf: ndarray, kernels: ndarray) -> Misfit:
    """`sum(weights * residual ** 2)` around `kernels`, whose size is the limit; those of several windows add up.

    `burst` has one plane, `image` is (1, H, W) on `grid`, and `psf` is the camera's blur.
    """
    blur, radius = convolution_by(psf), kernels.shape[-1] // 2
    sharp, maps = blur.apply(image), shifting(blur.shift) @ grid.matrix @ burst.warp.maps
    layout = (maps, burst.warp.flow, burst.frame_shape, grid.shape)
    residuals = burst.planes - ShakenSampler(*layout, blur.radius + 0.5, kernels).sample(sharp)
    unshaken = ShakenSampler(*layout, blur.radius + radius + 0.5, deltas(len(kernels), 0))
    spreads = unshaken.adjoint_in_parts(residuals, weights, len(kernels))[:, 0]
    detail = unshaken.sample((sharp - np.roll(sharp, 1, 1)) ** 2 + (sharp - np.roll(sharp, 1, 2)) ** 2)
    amounts = np.einsum("nij,nij->n", weights, detail[0])
    inner = np.s_[blur.radius : grid.shape[0] - blur.radius, blur.radius : grid.shape[1] - blur.radius]
    power = _power(sharp[0][inner], fft.next_fast_len(max(4 * radius + 2, 16), real=True))
    return Misfit(amounts[:, None, None] * power, _correlations(spreads, sharp[0] - sharp.mean(), radius))


def slope_power(shape: tuple[int, int]) -> ndarray:
    """The half spectrum of the squared first differences."""
    down, across = (4 * np.sin(np.pi * each) ** 2 for each in (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])))
    return (down[:, None] + across).astype(np.float32)


def centres_of_mass(kernels: ndarray) -> ndarray:
    """(N, 2), from each kernel's middle."""
    offsets = np.arange(kernels.shape[-1]) - kernels.shape[-1] // 2
    return np.stack([kernels.sum(2) @ offsets, kernels.sum(1) @ offsets], 1) / (kernels.sum((1, 2))[:, None] + 1e-20)


def _balanced(kernels: ndarray) -> ndarray:
    """Without the faintest taps, and with the rest tilted to put the centre of mass right."""
    kernels = kernels * (kernels >= _FAINT * kernels.max((1, 2), keepdims=True))
    kernels /= kernels.sum((1, 2), keepdims=True)
    offsets = np.indices(kernels.shape[1:]) - kernels.shape[1] // 2
    moments = np.einsum("nij,aij,bij->nab", kernels, offsets, offsets) + 1e-3 * np.eye(2)
    tilts = np.linalg.solve(moments, centres_of_mass(kernels)[..., None])[..., 0]
    kernels = kernels * np.maximum(1 - np.tensordot(tilts, offsets, 1), 0.1)
    return (kernels / kernels.sum((1, 2), keepdims=True)).astype(np.float32)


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


def _correlations(spreads: ndarray, image: ndarray, radius: int) -> ndarray:
    """out[k, t] is the sum over q of spreads[k, q] * image[q - t], less what is the same for all t."""
    shape = tuple(fft.next_fast_len(size, real=True) for size in image.shape)
    lags = np.arange(-radius, radius + 1)
    mirror, out = fft.rfft2(image, shape).conj(), np.empty((len(spreads), len(lags), len(lags)), np.float32)
    for own, spread in zip(out, spreads, strict=True):  # one at a time stays in the cache
        rows = fft.ifft(fft.rfft2(spread, shape) * mirror, axis=0, overwrite_x=True)[lags % shape[0]]
        own[:] = fft.irfft(rows, shape[1])[:, lags % shape[1]]
    return out - out.mean((1, 2), keepdims=True)
