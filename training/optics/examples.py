"""A burst as the networks see it, and what the losses must know of it in bands of frequency."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import fft, ndimage

from fastsr.estimate.motion.flow import estimate_flow
from fastsr.estimate.noise.residuals import estimate_noise
from fastsr.estimate.optics.blur import fusion_of, luma_range
from fastsr.estimate.optics.features import Fusion
from fastsr.estimate.overview import read_overview
from fastsr.estimate.pilot import solve_pilot
from fastsr.io import open_frames
from fastsr.model.photometry import Transfer
from fastsr.pipeline.stated import stated_scene, with_frames
from fastsr.scene.request import Request
from training.optics.bursts import Burst, random_burst
from training.optics.finishing import luma, quantised

_RINGS, _SECTORS = 22, 4  # of the truth's spectrum
_CELLS = 8  # along each axis of the frames' spectrum


class Example(NamedTuple):
    fusion: Fusion
    srgb: Transfer | None
    labels: dict[str, ndarray]


def random_example(scenes: list[ndarray], seed: int, number: int) -> Example:
    rng = np.random.default_rng([seed, number])
    burst = random_burst(scenes[rng.integers(len(scenes))], rng)
    request = Request.checked(open_frames(np.moveaxis(quantised(burst.frames), 0, -1)), **burst.options)
    scene = with_frames(stated_scene(request), request)
    if burst.has_flow:
        scene = replace(scene, motion=estimate_flow(scene, read_overview(request, scene.used)[1]))
    pilots = [solve_pilot(scene, request.grid)]
    if len(scene.used) > 1:  # as in the estimation loop
        before, scene = scene, replace(scene, noise=estimate_noise(scene, pilots))
        if scene.noise.sigma > 2 * before.noise.sigma:
            pilots = [solve_pilot(scene, request.grid)]
    return Example(fusion_of(scene, pilots), luma_range(scene), _labels(burst))


def _labels(burst: Burst) -> dict[str, ndarray]:
    """In each band: its frequency and share of the spectrum, the truth's power, the response, and the fused errors."""
    scale, (count, size) = burst.options["scale"], burst.frames.shape[1:3]
    cells, counts, down, across = _bands(len(burst.truth), scale)
    down, across = np.append(down, -down), np.tile(across, 2)

    def power(picture: ndarray) -> ndarray:
        waves = fft.dctn(picture - picture.mean(), norm="ortho").ravel()
        return np.tile(np.bincount(cells, waves**2, len(counts)) / np.maximum(counts, 1), 2)

    gains, errors = _finishing(burst)
    noise = (np.mean(errors**2) + 255.0**-2 / 12) * scale**2 / count  # if each frame erred on its own
    folded = 2 * _CELLS * abs(np.array([down, across]) - np.rint([down, across])) - 0.5
    aliasing = ((down**2 + across**2) * 4 / burst.views) ** 4
    labels = {
        "down": down,
        "across": across,
        "share": np.tile(counts / counts.sum() / 2, 2),
        "power": power(burst.truth),
        "response": burst.response(down, across) * ndimage.map_coordinates(gains, folded, order=1, mode="nearest"),
        "noise": noise * (1 + aliasing),
        "repeated": (power(burst.model.adjoint(errors) * scale**2 / count) - noise).clip(0),
        "scale": scale,
        "size": size,
        "width": burst.width,
        "in_linear_light": burst.in_linear_light,
        "softness": burst.softness,
        "is_finished": burst.is_finished,
    }
    return {name: np.asarray(each, np.float32) for name, each in labels.items()}


def _finishing(burst: Burst) -> tuple[ndarray, ndarray]:
    """The filter nearest to the finishing, S_yx / S_xx for frames x before it and y after, and what it leaves."""
    if "cfa" in burst.options:
        return np.ones((_CELLS, _CELLS)), 3**0.5 * (burst.noisy - burst.clean)[0]
    if burst.frames is burst.noisy:
        return np.ones((_CELLS, _CELLS)), luma(burst.noisy - burst.clean)
    pictures = [luma(each.clip(0, 1)) for each in (burst.clean, burst.noisy, burst.frames)]
    clean, before, after = fft.dctn(pictures, axes=(2, 3), norm="ortho")
    size = clean.shape[1]
    cell = size // _CELLS
    whitening = np.square(np.indices((size, size))).sum(0)  # or a cell would stand for its lowest frequency alone
    cross, own = (
        ((each * before).sum(0) * whitening).reshape(_CELLS, cell, _CELLS, cell).sum((1, 3)) + 1e-9
        for each in (after, before)
    )
    gains = cross / own
    errors = (after - clean * np.kron(gains, np.ones((cell, cell))).astype(np.float32)) * (whitening > cell**2)
    return gains, fft.idctn(errors, axes=(1, 2), norm="ortho")


@cache
def _bands(side: int, scale: float) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Sectors of rings: the band of each cosine, and each band's count and mean frequencies."""
    down, across = (np.indices((side, side)).reshape(2, -1) + 1e-3) * (scale / side / 2)
    rings = (_RINGS * np.sqrt(np.hypot(down, across) / (0.71 * scale))).astype(int)
    cells = _SECTORS * rings + (np.arctan2(down, across) * (1.999 / np.pi * _SECTORS)).astype(int)
    counts = np.bincount(cells, minlength=_RINGS * _SECTORS)
    down, across = (np.bincount(cells, each, len(counts)) / np.maximum(counts, 1) for each in (down, across))
    return cells, counts, down, across
