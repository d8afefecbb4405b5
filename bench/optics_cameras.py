"""Random cameras for `bench.optics_examples`. A blur is its response at frequencies in cycles per low-res pixel."""

import io

import av
import numpy as np
from scipy import fft, special

from bench import scenes


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def gaussian(sigma, frequency):
    return np.exp(-2 * (np.pi * sigma * frequency) ** 2)


def random_lens(rng):
    """Most are round, Gaussian and near a typical camera's. Wide blurs have other causes, and so other shapes."""
    typical, any_lens, soft = 0.31 * rng.lognormal(0, 0.22), rng.uniform(0, 0.7), log_uniform(rng, 0.6, 2.4)
    sigma = rng.choice([typical, any_lens, soft], p=[0.38, 0.32, 0.3])
    share, spread, power = rng.uniform(0.15, 0.6), rng.uniform(2, 4), rng.uniform(1.2, 5 / 3)
    profiles = [
        lambda f: gaussian(sigma, f),
        lambda f: (1 - share) * gaussian(0.8 * sigma, f) + share * gaussian(spread * max(0.8 * sigma, 0.3), f),  # haze
        lambda f: np.exp(-((2**0.5 * np.pi * sigma * f) ** power)),  # seeing
        lambda f: _disc(1.7 * sigma * f) * gaussian(0.5 * sigma, f),  # defocus
        lambda f: _aperture(2.3 * sigma * f),  # diffraction
    ]
    profile = profiles[rng.choice(5, p=[0.82, 0.06, 0.04, 0.04, 0.04] if sigma < 0.6 else [0.35, 0.2, 0.2, 0.15, 0.1])]
    flaw, angle = rng.random(), rng.uniform(0, np.pi) if rng.random() < 0.55 else rng.integers(2) * np.pi / 2
    stretch = log_uniform(rng, 1.2, 2.8) if flaw < 0.16 else 1
    drift = log_uniform(rng, 1, 4) * max(sigma / 0.7, 1) if flaw > 0.92 else 0

    def response(down, across):
        along, athwart = down * np.sin(angle) + across * np.cos(angle), down * np.cos(angle) - across * np.sin(angle)
        shrink = stretch ** (-0.5 if sigma > 0.6 else -0.1)
        return profile(shrink * np.hypot(stretch * along, athwart)) * np.sinc(drift * along)

    return response


def _disc(frequency):
    phase = 2 * np.pi * frequency + 1e-6
    return 2 * special.j1(phase) / phase


def _aperture(frequency):
    angle = np.arccos(np.minimum(frequency, 1))
    return (2 * angle - np.sin(2 * angle)) / np.pi


def random_finish(rng):
    """What the camera does to the pixels it has recorded: mostly nothing, else it sharpens or smooths them."""
    amount = rng.choice([0, rng.uniform(0.3, 1.8), rng.uniform(-1, -0.3)], p=[0.8, 0.14, 0.06])
    sigma = rng.uniform(0.6, 1.3) if amount > 0 else rng.uniform(0.5, 0.9)

    def response(down, across):
        folded = np.hypot(np.sin(np.pi * down), np.sin(np.pi * across)) / np.pi
        return 1 + amount * (1 - gaussian(sigma, folded))

    return response if amount else None


def recorded(clean, finish, rng):
    """8-bit frames with noise, some of them compressed."""
    noise = log_uniform(rng, 0.4, 20) if rng.random() < 0.6 else rng.uniform(1, 4)
    spread = noise * (np.sqrt(np.maximum(clean, 0) / 100 + 0.05) if rng.random() < 0.15 else 1)
    noisy = np.float32(clean + spread * rng.standard_normal(clean.shape, np.float32))
    frames = np.clip(np.rint(finished(noisy, finish)), 0, 255).astype(np.uint8)
    codec = rng.random()
    if codec < 0.12:
        return scenes.compress(np.vstack(frames), int(rng.uniform(55, 96))).reshape(frames.shape)
    return _as_video(frames, int(log_uniform(rng, 2, 9))) if codec < 0.26 else frames


def finished(frames, finish):
    if finish is None:
        return frames
    frequency = np.arange(frames.shape[1], dtype=np.float32) / frames.shape[1] / 2
    return fft.idctn(fft.dctn(frames, axes=(1, 2)) * np.float32(finish(frequency[:, None], frequency)), axes=(1, 2))


def _as_video(frames, quantiser):
    file = io.BytesIO()
    with av.open(file, "w", "avi") as video:
        stream = video.add_stream("mpeg4", 25, {"qmin": str(quantiser), "qmax": str(quantiser), "threads": "1"})
        stream.height, stream.width = frames.shape[1:]
        for frame in frames:
            planes = np.vstack([frame, np.full_like(frame[::2], 128)])
            video.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        video.mux(stream.encode())
    file.seek(0)
    with av.open(file) as video:
        return np.array([frame.to_ndarray()[: frame.height] for frame in video.decode(video=0)])
