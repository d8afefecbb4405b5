"""The small offset between two pictures of one thing, which may differ in contrast."""

import numpy as np
from numpy import ndarray
from scipy import fft

_SMOOTHINGS = 0.8, 1.6, 3.2  # pixels. The least that the noise allows is the least biased by the scene's colours
_REACH = 12  # pixels
_ALIKE = 0.7  # the least correlation of two pictures of one thing
_RIVAL = 0.6  # of the peak: a second one as high shows a periodic pattern
_EXPLAINED = 0.05  # of the misfit, which an offset must remove
_FINE = np.linspace(-1, 1, 65)


def measure_offset(fixed: ndarray, moved: ndarray) -> ndarray:
    """The d for which moved(p + d) is most like fixed(p), in (N, h, w) stacks with NaN for holes.

    It is the peak of the correlation r of their smoothed gradients. It is zero if it hardly lowers the misfit 1 - r²,
    and NaN if the pictures are not alike or could match in more than one place.
    """
    down, across = (2 * np.pi * fft.fftfreq(size - 1) for size in fixed.shape[1:])
    spectra = [fft.fft2(_gradients(each)) for each in (fixed, moved)]
    cross, *powers = ((spectra[a].conj() * spectra[b]).sum(0) for a, b in ((0, 1), (0, 0), (1, 1)))
    for sigma in _SMOOTHINGS:
        window = np.outer(np.exp(-((sigma * down) ** 2)), np.exp(-((sigma * across) ** 2))).astype(np.float32)
        spectrum = cross * window / (np.prod([np.vdot(window, power.real) ** 0.5 for power in powers]) or 1)
        surface = fft.fftshift(fft.ifft2(spectrum, norm="forward").real)
        if surface.max() > _ALIKE:
            break
    middle = np.array(surface.shape) // 2
    offset = np.unravel_index(surface.argmax(), surface.shape) - middle
    if not surface.max() > _ALIKE or np.abs(offset).max() > _REACH or _has_rival(surface):
        return np.full(2, np.nan)
    rows, cols = offset[:, None] + _FINE
    fine = (np.exp(1j * np.outer(rows, down)) @ spectrum @ np.exp(1j * np.outer(across, cols))).real
    if 1 - fine.max() ** 2 > (1 - surface[*middle] ** 2) * (1 - _EXPLAINED):
        return np.zeros(2)
    # Along a straight edge any offset fits, so the shortest is preferred.
    fine -= 1e-4 * np.add.outer(rows**2, cols**2)
    return offset + _FINE[[*np.unravel_index(fine.argmax(), fine.shape)]]


def _gradients(images: ndarray) -> ndarray:
    """(N, h - 1, w - 1) complex numbers, down + i across, of at most 1."""
    down, across = np.diff(images, axis=1)[:, :, 1:], np.diff(images, axis=2)[:, 1:]
    gradients = np.where(np.isfinite(down + across), down + 1j * across, 0)
    return (gradients / (np.abs(gradients).max() or 1)).astype(np.complex64)


def _has_rival(surface: ndarray) -> bool:
    from scipy.ndimage import label

    return label(surface > _RIVAL * surface.max(), np.ones((3, 3)))[1] > 1
