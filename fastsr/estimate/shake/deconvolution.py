"""Multi-frame blind deconvolution in the Fourier domain: Y_n = K_n X + noise, by expectation-maximisation.

    E:  V = 1 / (sum |K_n|² / R + 1 / S),    X = V * sum conj(K_n) Y_n / R
    M:  each k_n >= 0 of sum 1 minimises the sum over frequencies of (|Y_n - K_n X|² + |K_n|² V) / R

R is the residual's own power, so noise, aliasing and changing light each count for as little as they should. V keeps
a dim scene's noise out of the kernels. X starts as the frames' burst accumulation, and S is the power of that,
damped at high frequencies, which favours thin kernels: different paths have no factor in common, so the thinnest that
turn one image into every frame are the true ones, even if no frame is sharp.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.quantiles import quantile
from fastsr.estimate.shake.kernel_fit import least_kernels, off_centre, pooled
from fastsr.estimate.shake.paths import is_long, pruned
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import TENT, averaged
from fastsr.model.geometry import Shape
from fastsr.optim.circulant import slope_power
from fastsr.threads import mapped

_MOMENTUM = np.float32(0.5)
_DAMPING = 0.004  # of the image's squared slopes, for each frame
_SMOOTHNESS = 0.1  # the weight of a kernel's squared slopes at scale 1, against V / R
_OUTLIER = 30  # times the mean misfit
_POWER = 11  # of burst accumulation

Scale = tuple[float, float]  # taps per pixel


class Deconvolution:
    """Of M windows of (N, h, w) values and where they are known. Frame n's kernels lie `shifts[n]` off centre."""

    def __init__(self, windows: Sequence[tuple[ndarray, ndarray]], reference: int, shifts: ndarray) -> None:
        self.reference, self.shifts, self.lattice = reference, shifts, Lattice(windows[0][0].shape[1:])
        self.windows = [*mapped(lambda each: _Window(self.lattice, *each), windows, threaded=True)]

    def refined(self, kernels: ndarray, scale: Scale, rounds: int, afresh: bool = False) -> ndarray:
        """(N, 1 or M, k, k) kernels. If `afresh`, the first round fits them to the burst accumulation."""
        previous, lattice = kernels, self.lattice
        smoothness = _SMOOTHNESS / (scale[0] * scale[1]) * lattice.lags(lattice.roughness, kernels.shape[-1], scale)
        for n in range(rounds):
            ahead = kernels + _MOMENTUM * (kernels - previous) if n > 1 else kernels
            common, own = off_centre(kernels, self.reference)
            work = partial(
                self._terms,
                ahead if n or not afresh else None,
                kernels.shape[-1],
                scale,
                (own + common[:, None]) / scale,
                n % 3 == 1,
            )
            equations = mapped(work, range(len(self.windows)), threaded=True)
            gram, rhs = (np.stack(each, -3) for each in zip(*equations, strict=True))
            if kernels.shape[1] == 1:
                gram, rhs = gram.sum(0, keepdims=True), rhs.sum(1, keepdims=True)
            gram = pooled(gram[None]) + is_long(kernels, scale)[:, None, None, None] * smoothness
            previous, kernels, self.shifts = (
                kernels,
                least_kernels(gram, pooled(rhs), kernels),
                self.shifts + own / scale,
            )
        return pruned(kernels, scale)

    def quiet_misfit(self) -> float:
        """The rms residual of the details, where it is low."""
        powers = np.concatenate([window.misfits for window in self.windows])
        return quantile(powers, 0.3) ** 0.5 if powers.size else 0.0

    def _terms(
        self, kernels: ndarray | None, size: int, scale: Scale, moves: ndarray, fills_in: bool, m: int
    ) -> tuple[ndarray, ndarray]:
        """Window m's E step, and the quadratic of its M step, for kernels centred by (1 or M, N, 2) `moves`."""
        window, lattice = self.windows[m], self.lattice
        if kernels is None:
            image, power = window.accumulation, _squared(window.accumulation)
        else:
            image, power = window.expected(lattice.responses(kernels[:, m % len(moves)], scale, self.shifts), fills_in)
        weights, (down, across) = (
            lattice.weights / window.noise,
            lattice.waves(size, scale, self.shifts + moves[m % len(moves)]),
        )
        products = down @ (window.spectra * (image.conj() * weights)) @ across.swapaxes(1, 2)
        return lattice.lags(power * weights, size, scale), products.real


class Lattice:
    """The frequencies of a window's half spectrum."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.roughness = shape, slope_power(shape)
        self.weights = np.exp(-self.roughness / 2)  # aliasing is not quite noise
        self.weights[:, 1:] *= 2  # the half spectrum stands for the whole
        self._rings = (np.sqrt(self.roughness) * min(shape) / 12).astype(int)
        self._counts = np.bincount(self._rings.ravel()).clip(1)

    def waves(self, size: int, scale: Scale, shifts: ndarray) -> list[ndarray]:
        """Per axis, the (N, taps, frequencies) Fourier matrices, for taps that are moved by (N, 2) `shifts`."""
        return [
            _waves(size, scale[axis], self.shape[axis], axis)
            * _turned(shifts[:, axis, None, None], self.shape[axis], axis)
            for axis in (0, 1)
        ]

    def responses(self, kernels: ndarray, scale: Scale, shifts: ndarray) -> ndarray:
        """The spectra of (N, k, k) kernels."""
        down, across = self.waves(kernels.shape[-1], scale, shifts)
        return down.conj().swapaxes(1, 2) @ (kernels @ across.conj())

    def lags(self, power: ndarray, size: int, scale: Scale) -> ndarray:
        """The autocorrelation, at the distances between two taps."""
        down, across = (_waves(2 * size - 1, scale[axis], self.shape[axis], axis) for axis in (0, 1))
        return (down @ power @ across.T).real

    def power(self, spectra: ndarray) -> ndarray:
        """A mean over the first axis, and over each ring of frequencies."""
        means = np.bincount(self._rings.ravel(), _squared(spectra).mean(0).ravel()) / self._counts
        return (means + 1e-4 * means.max() + 1e-12).astype(np.float32)[self._rings]


class _Window:
    """Y, R and S of frames less their local means."""

    def __init__(self, lattice: Lattice, values: ndarray, known: ndarray) -> None:
        means, shares = averaged(values, known, TENT)
        # The transform wraps around, so the edges fade out.
        down, across = (np.interp(np.linspace(0, 20, size), (0, 1, 19, 20), (0, 1, 1, 0)) for size in lattice.shape)
        self.known = (shares > 0.99) * np.outer(down, across).astype(np.float32)
        self.lattice, self.details, self.misfits = lattice, values - means, np.empty(0)
        self.spectra = fft.rfft2(self.details * self.known)
        self.accumulation = _burst_accumulation(self.spectra)
        self.signal, self.noise = (
            lattice.power(self.accumulation[None]),
            lattice.power(self.spectra - self.accumulation),
        )

    def expected(self, responses: ndarray, fills_in: bool) -> tuple[ndarray, ndarray]:
        """X, and |X|² + V."""
        prior = self.noise / self.signal + _DAMPING * len(responses) * self.lattice.roughness
        precision = _squared(responses).sum(0) + prior
        image = (responses.conj() * self.spectra).sum(0) / precision
        power = _squared(image) + self.noise / precision
        if fills_in:
            self._fill_in(responses * image)
        return image, power

    def _fill_in(self, predicted: ndarray) -> None:
        """What is missing or moves is replaced by its prediction, and so has no effect."""
        residuals = (self.details - fft.irfft2(predicted, self.lattice.shape)) * self.known
        misfit = smooth(residuals**2, gaussian_taps(1.2))
        self.misfits = misfit[:, ::4, ::4][self.known[:, ::4, ::4] == 1]
        typical = float(np.vdot(misfit, self.known) / (self.known.sum() + 1e-9)) + 1e-20
        spectra = fft.rfft2(residuals / (1 + (misfit / np.float32(_OUTLIER * typical)) ** 2))
        self.spectra, self.noise = predicted + spectra, self.lattice.power(spectra)


def _burst_accumulation(spectra: ndarray) -> ndarray:
    """Delbracio and Sapiro's: each frequency comes mostly from the frames, along axis 0, in which it is strongest."""
    sizes = smooth(np.abs(spectra), gaussian_taps(max(spectra.shape[-2] / 100, 1)))
    weights = np.maximum(sizes / (sizes.max(0) + np.float32(1e-20)), np.float32(0.01)) ** np.float32(_POWER)
    return (weights * spectra).sum(0) / weights.sum(0)


def _squared(spectra: ndarray) -> ndarray:
    return np.square(np.abs(spectra))


@lru_cache(8)
def _waves(size: int, scale: float, side: int, axis: int) -> ndarray:
    return _turned((np.arange(size)[:, None] - size // 2) / scale, side, axis)


def _turned(places: ndarray, side: int, axis: int) -> ndarray:
    """The phase of each of an axis's frequencies at (..., 1) `places`."""
    return np.exp(2j * np.pi * places * (fft.rfftfreq if axis else fft.fftfreq)(side)).astype(np.complex64)
