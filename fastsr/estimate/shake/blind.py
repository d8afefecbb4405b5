"""First kernels, from the frames alone: multi-frame blind deconvolution in the Fourier domain, at low resolution.

Different kernels have no factor in common, so the thinnest non-negative ones that turn a single image into
every frame are the true ones, even if no frame is sharp.
"""

import numpy as np
from numpy import ndarray
from scipy import fft

from fastsr.estimate.motion.flow import estimate_local_flow, luma_level
from fastsr.estimate.shake.kernel_fit import least_kernels, slope_power
from fastsr.estimate.shake.paths import pruned
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import TENT, averaged
from fastsr.model.geometry import Grid
from fastsr.model.shake import ShakenSampler, deltas, resized
from fastsr.scene.scene import Scene
from fastsr_kernels.precision import UNJUDGED

_RADII = (10, 24)  # low-res pixels that a kernel may reach: an eighth of the window, within these
_COARSE_ROUNDS, _FINE_ROUNDS = 6, 8
_COARSE_KNEE, _FINE_KNEE = 0.03, 0.3  # squared slopes under which detail counts for less
_BULK = 0.85  # of a kernel's mass
_MOMENTUM = np.float32(0.5)
_DAMPING = np.float32(0.003)  # of the image's slopes
_OUTLIER = 30  # times the mean misfit


class BlindFit:
    """Kernels at the frames' own resolution. `gain` is by how much they lower the log of the misfit."""

    def __init__(self, scene: Scene, windows: list[Grid]) -> None:
        radius = int(np.clip(np.divide(windows[0].shape, windows[0].scale).min() / 8, *_RADII))
        details, known = zip(*(_details(scene, window, radius) for window in windows), strict=True)
        self._deconvolution = Deconvolution(np.array(details), np.array(known))
        start = deltas(len(scene.used), radius)
        self._coarse = pruned(self._deconvolution.refined(start, (1, 1), _COARSE_ROUNDS, _COARSE_KNEE), (1, 1))
        gains = self._deconvolution.gains(self._coarse)
        # The reference is never weighed out, so its blur matters even if it is the only one.
        self.gain = float(max(gains.mean(), gains[scene.reference] / 3))

    def paths(self, scale: tuple[float, float]) -> ndarray:
        """(N, k, k), with `scale` taps per pixel."""
        radius = _bulk_reach(self._coarse) + 1
        fine = np.arange(-round(radius * max(scale)), round(radius * max(scale)) + 1)[:, None]
        down, across = (np.maximum(1 - np.abs(fine - ratio * np.arange(-radius, radius + 1)), 0) for ratio in scale)
        start = (down @ resized(self._coarse, radius) @ across.T).astype(np.float32)
        knee = min(_FINE_KNEE, 10 / radius**2)  # the ends of a long path show only in coarse detail
        return pruned(self._deconvolution.refined(start, scale, _FINE_ROUNDS, knee), scale)


def _bulk_reach(kernels: ndarray) -> int:
    """The radius that holds most of every kernel. A few faint, far taps would make the fine fit many times slower."""
    distances = np.abs(np.indices(kernels.shape[1:]) - kernels.shape[1] // 2).max(0)
    held = (kernels[..., None] * (distances[..., None] <= np.arange(distances.max() + 1))).sum((1, 2))
    return int((held < _BULK).sum(1).max()) + 1


def _details(scene: Scene, window: Grid, margin: int) -> tuple[ndarray, ndarray]:
    """Each frame as the reference sees it, less its local mean, and where that is known (0 or 1)."""
    size = np.divide(window.shape, window.scale).astype(int)
    rows, cols = (fft.next_fast_len(int(side) + margin, real=True) for side in size)
    top, left = np.floor(window.origin) - ((rows, cols) - size) // 2
    view = Grid((top, left), (1, 1), (rows, cols))
    burst, count = estimate_local_flow(scene, scene.read(view)), len(scene.used)
    level = luma_level(burst)
    maps = view.matrix @ burst.warp.maps
    sampler = ShakenSampler(maps, burst.warp.flow, burst.frame_shape, view.shape, 2.5, deltas(count, 0))
    known = (level.weights > UNJUDGED).astype(np.float32)
    sums, counts = (
        sampler.adjoint_in_parts(values, known, count)[:, 0] for values in (level.values[None], known[None])
    )
    values, known = sums / np.maximum(counts, 1e-3), (counts > 0.7).astype(np.float32)
    means, shares = averaged(values, known, TENT)
    known *= shares > 0.99
    return (values - means) * known, known


class Deconvolution:
    def __init__(self, details: ndarray, known: ndarray) -> None:
        """Both are (windows, N, h, w), with an empty margin, since the transform wraps around."""
        self.details, self.known, self.shape = details, known, (details.shape[2], details.shape[3])
        self.spectra = fft.rfft2(details)
        self.frequencies = fft.fftfreq(self.shape[0]), fft.rfftfreq(self.shape[1])
        self.roughness = slope_power(self.shape)

    def refined(self, kernels: ndarray, scale: tuple[float, float], rounds: int, knee: float) -> ndarray:
        """Alternate between the best image and the best kernels, which have `scale` taps per pixel."""
        size = kernels.shape[-1]
        taps, lags = self._waves(size // 2, scale), self._waves(size - 1, scale)
        emphasis = 1 / (self.roughness + np.float32(knee)) ** 2
        emphasis[:, 1:] *= 2  # the half spectrum stands for the whole
        previous = kernels
        for n in range(rounds):
            responses, image = self._solved(kernels + _MOMENTUM * (kernels - previous) if n > 1 else kernels, taps)
            if n % 3 == 1:
                self._fill_in(fft.irfft2(responses * image, self.shape))
            weighted = image.conj() * emphasis
            couplings = (lags[0] @ (image * weighted).sum(0) @ lags[1].T).real
            pulls = (taps[0] @ (self.spectra * weighted).sum(0) @ taps[1].T).real
            previous, kernels = kernels, least_kernels(couplings.repeat(len(pulls), 0), pulls, kernels)
        return kernels

    def gains(self, kernels: ndarray) -> ndarray:
        """By how much the kernels lower the log of each frame's local misfit, where there is detail."""
        misfits = []
        for each in (deltas(len(kernels), 0), kernels):
            responses, image = self._solved(each, self._waves(each.shape[1] // 2, (1, 1)))
            residuals = fft.irfft2(fft.rfft2(self.details) - responses * image, self.shape)
            misfits.append(self._local(self._local(residuals, 0.7) ** 2) + np.float32(1e-20))
        votes = np.sqrt(self._local(self.details**2)) * self.known
        return (votes * np.log(misfits[0] / misfits[1])).sum((0, 2, 3)) / (votes.sum((0, 2, 3)) + 1e-20)

    def _solved(self, kernels: ndarray, taps: list[ndarray]) -> tuple[ndarray, ndarray]:
        """The kernels' spectra, and that of the best image under them."""
        conjugates = taps[0].T @ (kernels @ taps[1])
        responses = conjugates.conj()
        power = (responses * conjugates).real.sum(0) + _DAMPING * self.roughness + np.float32(1e-6)
        return responses, (conjugates * self.spectra).sum(1, keepdims=True) / power

    def _waves(self, radius: int, scale: tuple[float, float]) -> list[ndarray]:
        """Per axis, the Fourier matrix from the frequencies to the taps."""
        offsets = np.arange(-radius, radius + 1)
        return [
            np.exp(2j * np.pi * np.outer(offsets / ratio, frequencies)).astype(np.complex64)
            for ratio, frequencies in zip(scale, self.frequencies, strict=True)
        ]

    def _fill_in(self, predicted: ndarray) -> None:
        """What is missing or moves is replaced by its prediction, and so pulls at nothing."""
        residuals = (self.details - predicted) * self.known
        misfit = self._local(residuals**2)
        typical = float(np.vdot(misfit, self.known) / (self.known.sum() + 1e-9)) + 1e-20
        self.spectra = fft.rfft2(predicted + residuals / (1 + (misfit / np.float32(_OUTLIER * typical)) ** 2))

    def _local(self, values: ndarray, sigma: float = 1.2) -> ndarray:
        return smooth(values * self.known, gaussian_taps(sigma))
