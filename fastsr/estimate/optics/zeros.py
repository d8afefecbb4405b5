"""Defocus and drift that all frames share, found by the zeros that they leave in the spectrum.

The fused picture's power is P = S (K² + floor), for the scene's smooth spectrum S and the blur's response K. So the
search minimises |log P - log(K² + floor) - B c|² over K and the coefficients c of a smooth basis B.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import fft, special

from fastsr.estimate.optics.camera import camera_psf
from fastsr.estimate.optics.features import Edges, periodograms
from fastsr.estimate.optics.lens import TYPICAL_OPTICS
from fastsr.model.convolution import covariance
from fastsr.model.photometry import Transfer
from fastsr.model.shake import convolved
from fastsr.model.srgb import to_linear

# Frequencies and extents are complex numbers, across + 1j * down, in low-res pixels.
Response = Callable[[ndarray, ndarray], ndarray]  # of an extent, at frequencies

_SIDE = 64  # of the tiles whose spectra are averaged
_BAND = 0.05, 0.6
_DEPTH = 0.006  # of a zero, which the taper fills
_RADII = np.geomspace(1, 6, 30)
_STREAKS = np.outer(np.geomspace(1.8, 12, 20), np.exp(1j * np.pi * np.arange(24) / 24)).ravel()
_WIDTHS = np.geomspace(0.3, 3, 8)[:, None]  # of the blurs without zeros
_SHORTEST = 0.55  # sigma of a whole PSF along its longer axis, under which the search is not worth its time
_LONGEST = 3  # times that, past which the zeros are those of a round thing in the scene
_SPARSEST = 15  # past this the spectrum is that of a few bright stars, which are discs if they are clipped
_SIGNIFICANT = 1.2  # the least ratio of their misfit to that of a blur with zeros


def disc(radius: ndarray, frequency: ndarray) -> ndarray:
    phase = 2 * np.pi * abs(radius) * abs(frequency) + 1e-6
    return 2 * special.j1(phase) / phase


def streak(path: ndarray, frequency: ndarray) -> ndarray:
    return np.sinc(_dot(path, frequency))


class Smear(NamedTuple):
    """A disc or a streak of even brightness."""

    response: Response
    extent: complex
    in_linear_light: bool
    significance: float

    def psf(self, scale: tuple[float, float]) -> ndarray:
        """With a typical lens and the pixel's area, on the high-res grid. Drawn three times finer, or it rings."""
        reach = abs(self.extent) * (1 if self.response is disc else 0.5) + 3 * TYPICAL_OPTICS
        down, across = (3 * ratio * fft.fftfreq(6 * round(reach * ratio) + 3) for ratio in scale)
        frequency = across + 1j * down[:, None]
        gains = self.response(np.array(self.extent), frequency) * gaussian(TYPICAL_OPTICS * abs(frequency))
        psf = convolved(fft.fftshift(fft.ifft2(gains).real)[1::3, 1::3], camera_psf(0, scale)).clip(0)
        return (psf / psf.sum()).astype(np.float32)


def length_of(psf: ndarray, scale: tuple[float, float]) -> float:
    """Its sigma along its longer axis."""
    return float(np.linalg.eigvalsh(covariance(psf) / np.outer(scale, scale))[-1].clip(0) ** 0.5)


def find_smear(edges: Edges, srgb: Transfer | None, length: float) -> Smear | None:
    """None unless one fits clearly better than any blur without zeros, and is about as long as the edges show.

    A curve that came after the blur fills the zeros. So they are sought in linear light too, and tell which came first.
    """
    if length < _SHORTEST or edges.condition("sparsity") > _SPARSEST:
        return None
    pictures = [edges.windows]
    if srgb:
        light = to_linear(srgb.zero + srgb.unit * edges.windows)
        pictures.append(light * (edges.windows.std() / light.std()))
    frequency, powers = _spectra(np.array(pictures), edges)
    misfits = _misfits(frequency, np.log(powers + 1e-3))

    def best(response: Response, extents: ndarray, steps: ndarray) -> tuple[ndarray, ndarray]:
        """For each picture, the least misfit and its extent: on a grid, and then on finer ones around that."""
        for fineness in (1, 2, 4, 8):
            errors = misfits(response(extents[:, None].astype(np.complex64), frequency))
            found = extents[errors.argmin(1)]
            extents = np.outer(found, np.exp(steps / fineness)).ravel()
        return errors.min(1), found

    steps = np.array([-0.05, 0, 0.05])
    fits = {disc: best(disc, _RADII, steps), streak: best(streak, _STREAKS, (steps + 1j * steps[:, None]).ravel())}
    directions = [abs(frequency), *(_dot(path / abs(path), frequency) for path in fits[streak][1])]
    spans = np.concatenate([_WIDTHS * each for each in directions], dtype=np.float32)
    smooth = misfits(np.concatenate([gaussian(spans), 1 / (1 + 2 * (np.pi * spans) ** 2)])).min(1)
    smears = [
        Smear(response, complex(extents[n]), n == 1, float(smooth[n] / errors[n]))
        for response, (errors, extents) in fits.items()
        for n in range(len(pictures))
    ]
    smear = max(smears, key=lambda each: each.significance)
    sigma = abs(smear.extent) / (2 if smear.response is disc else 12**0.5)
    return smear if smear.significance > _SIGNIFICANT and sigma < _LONGEST * length else None


def _spectra(pictures: ndarray, edges: Edges) -> tuple[ndarray, ndarray]:
    """The frequencies in the band, and the power of each of (P, count, H, W) pictures over the noise's."""
    frequency, powers = periodograms(pictures, edges.scale, _SIDE)
    used = (abs(frequency) > _BAND[0]) & (abs(frequency) < min(_BAND[1], min(edges.scale) / 2))
    return frequency[used].astype(np.complex64), powers[:, used] / edges.grain**2


def _misfits(frequency: ndarray, log_powers: ndarray) -> Callable[[ndarray], ndarray]:
    """A function from (K, F) responses to (P, K) misfits. Frequencies count less as the scene sinks into the noise."""
    radius, turn = abs(frequency), frequency / abs(frequency)
    level = np.exp(np.mean((log_powers[0] + 3 * np.log(radius))[radius < 3 * _BAND[0]]))  # of a scene that falls as f⁻³
    floor = _DEPTH + radius**3 / (2 * level * gaussian(TYPICAL_OPTICS * radius) ** 2)
    weights = (radius * (1 + 20 * floor)) ** -0.5
    # Many harmonics of the angle, since each straight edge puts a ray in the spectrum.
    harmonics = np.array([turn**2 * radius, turn**2 * radius**2, turn**4 * radius, *(turn**n for n in range(2, 22, 2))])
    smooth = np.array([np.log(radius), *(radius**n for n in range(4)), *harmonics.real, *harmonics.imag])
    basis = np.linalg.qr((smooth * weights).T)[0]
    residuals = log_powers * weights - log_powers * weights @ basis @ basis.T

    def misfits(responses: ndarray) -> ndarray:
        templates = np.log(responses**2 + floor) * weights
        energies = np.vecdot(templates, templates) - np.square(templates @ basis).sum(1)
        return np.vecdot(residuals, residuals)[:, None] - 2 * residuals @ templates.T + energies

    return misfits


def _dot(a: ndarray, b: ndarray) -> ndarray:
    return a.real * b.real + a.imag * b.imag


def gaussian(span: ndarray) -> ndarray:
    """The response at `span` = sigma times frequency."""
    return np.exp(-2 * (np.pi * span) ** 2)
