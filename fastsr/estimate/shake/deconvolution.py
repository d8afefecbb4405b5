"""Multi-frame blind deconvolution in the Fourier domain: Y_n = K_n X + noise, by expectation-maximisation.

    E:  V = 1 / (sum |K_n|² / R + 1 / S),    X = V * sum conj(K_n) Y_n / R
    M:  each k_n >= 0 of sum 1 minimises the sum over frequencies of (|Y_n - K_n X|² + |K_n|² V) / R

R is the residual's own power, so noise, aliasing and changing light each count for as little as they should. V keeps
a dim scene's noise out of the kernels. X starts as the frames' burst accumulation, and S is the power of that,
damped at high frequencies, which favours thin kernels: different paths have no factor in common, so the thinnest that
turn one image into every frame are the true ones, even if no frame is sharp.
"""

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.ranks import quantile
from fastsr.estimate.shake.kernel_fit import least_kernels, off_centre, pooled
from fastsr.estimate.shake.paths import is_long, pruned
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import TENT, averaged
from fastsr.optim.circulant import slope_power

_MOMENTUM = np.float32(0.5)
_DAMPING = 0.004  # of the image's squared slopes, for each frame
_SMOOTHNESS = 0.1  # the weight of a kernel's squared slopes at scale 1, against V / R
_OUTLIER = 30  # times the mean misfit
_POWER = 11  # of burst accumulation


class Deconvolution:
    """Of (N, M, h, w) windows, less their local means. Frame n's kernels lie `shifts[n]` pixels off their middle."""

    def __init__(self, values: ndarray, known: ndarray, reference: int, shifts: ndarray) -> None:
        self.shape, self.reference, self.shifts = (values.shape[2], values.shape[3]), reference, shifts
        means, shares = averaged(values.reshape(-1, *self.shape), known.reshape(-1, *self.shape), TENT)
        # The transform wraps around, so the edges fade out.
        down, across = (np.interp(np.linspace(0, 20, size), (0, 1, 19, 20), (0, 1, 1, 0)) for size in self.shape)
        self.known = (shares.reshape(values.shape) > 0.99) * np.outer(down, across).astype(np.float32)
        self.details = values - means.reshape(values.shape)
        self.residuals = self.details * self.known
        self.spectra = fft.rfft2(self.residuals)
        self.frequencies, self.roughness = (
            (fft.fftfreq(self.shape[0]), fft.rfftfreq(self.shape[1])),
            slope_power(self.shape),
        )
        self.accumulation = burst_accumulation(self.spectra)
        self.signal, self.noise = self._power(self.accumulation), self._power(self.spectra - self.accumulation)

    def refined(
        self, kernels: ndarray, scale: tuple[float, float], rounds: int, image: ndarray | None = None
    ) -> ndarray:
        """(N, 1 or M, k, k) kernels, with `scale` taps per pixel. The first round fits them to `image`, if given."""
        radius, previous, variance = kernels.shape[-1] // 2, kernels, np.zeros((), np.float32)
        lags = self._waves(2 * radius, scale, np.zeros(2))
        smoothness = _SMOOTHNESS / (scale[0] * scale[1]) * (lags[0] @ self.roughness @ lags[1].T).real
        for n in range(rounds):
            if n or image is None:
                responses = self._responses(kernels + _MOMENTUM * (kernels - previous) if n > 1 else kernels, scale)
                image, variance = self._solved(responses)
                if n % 3 == 1:
                    self._fill_in(responses * image)
            common, own = off_centre(kernels, self.reference)
            self.shifts = self.shifts + own / scale
            down, across = self._waves(radius, scale, self.shifts[:, None] + common / scale)
            weights = np.exp(-self.roughness / 2) / self.noise  # aliasing is not quite noise
            weights[..., 1:] *= 2  # the half spectrum stands for the whole
            power, products = (_squared(image) + variance) * weights, self.spectra * (image.conj() * weights)
            if kernels.shape[1] == 1:
                power, products = power.sum(0, keepdims=True), products.sum(1, keepdims=True)
            gram, rhs = (lags[0] @ power @ lags[1].T).real, (down @ products @ across.swapaxes(2, 3)).real
            previous, kernels = (
                kernels,
                least_kernels(
                    pooled(gram[None]) + is_long(kernels, scale)[:, None, None, None] * smoothness, pooled(rhs), kernels
                ),
            )
        return pruned(kernels, scale)

    def quiet_misfit(self) -> float:
        """The rms residual of the details, where it is low."""
        powers = _local_power(self.residuals)[..., ::4, ::4][self.known[..., ::4, ::4] == 1]
        return quantile(powers, 0.3) ** 0.5 if powers.size else 0.0

    def _responses(self, kernels: ndarray, scale: tuple[float, float]) -> ndarray:
        down, across = self._waves(kernels.shape[-1] // 2, scale, self.shifts[:, None])
        return down.conj().swapaxes(2, 3) @ (kernels @ across.conj())

    def _solved(self, responses: ndarray) -> tuple[ndarray, ndarray]:
        """X and V."""
        precision = _squared(responses).sum(0) + self.noise / self.signal + _DAMPING * len(responses) * self.roughness
        return (responses.conj() * self.spectra).sum(0) / precision, self.noise / precision

    def _waves(self, radius: int, scale: tuple[float, float], shifts: ndarray) -> list[ndarray]:
        """Per axis, the Fourier matrices from the frequencies to the taps, for (..., 2) `shifts`."""
        taps, waves = np.arange(-radius, radius + 1)[:, None], []
        for axis, frequencies in enumerate(self.frequencies):
            own, moved = (
                np.exp(2j * np.pi * each * frequencies) for each in (taps / scale[axis], shifts[..., axis, None, None])
            )
            waves.append(own.astype(np.complex64) * moved.astype(np.complex64))
        return waves

    def _fill_in(self, predicted: ndarray) -> None:
        """What is missing or moves is replaced by its prediction, and so has no effect."""
        self.residuals = (self.details - fft.irfft2(predicted, self.shape)) * self.known
        misfit = _local_power(self.residuals)
        typical = float(np.vdot(misfit, self.known) / (self.known.sum() + 1e-9)) + 1e-20
        spectra = fft.rfft2(self.residuals / (1 + (misfit / np.float32(_OUTLIER * typical)) ** 2))
        self.spectra, self.noise = predicted + spectra, self._power(spectra)

    def _power(self, spectra: ndarray) -> ndarray:
        """Of each window: a mean over the frames, if any, and over each ring of frequencies."""
        rings = (np.sqrt(self.roughness) * min(self.shape) / 12).astype(int)
        squares = _squared(spectra).reshape(-1, spectra.shape[-3], rings.size).mean(0)
        means = np.array([np.bincount(rings.ravel(), each) for each in squares]) / np.bincount(rings.ravel()).clip(1)
        return (means + 1e-4 * means.max() + 1e-12).astype(np.float32)[:, rings]


def burst_accumulation(spectra: ndarray) -> ndarray:
    """Delbracio and Sapiro's: each frequency comes mostly from the frames, along axis 0, in which it is strongest."""
    sizes = smooth(np.abs(spectra), gaussian_taps(max(spectra.shape[-2] / 100, 1)))
    weights = np.maximum(sizes / (sizes.max(0) + np.float32(1e-20)), np.float32(0.01)) ** np.float32(_POWER)
    return (weights * spectra).sum(0) / weights.sum(0)


def _squared(spectra: ndarray) -> ndarray:
    return spectra.real**2 + spectra.imag**2


def _local_power(values: ndarray) -> ndarray:
    return smooth(values**2, gaussian_taps(1.2))
