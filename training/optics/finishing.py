"""What a camera does to the light that it has recorded. Frames are (C, N, h, w) float32, from 0 to 1."""

import io
from collections.abc import Callable

import av
import numpy as np
from numpy import ndarray
from numpy.random import Generator
from PIL import Image

from fastsr.model.burst import mixed
from fastsr.model.convolution import gaussian_taps, smooth
from fastsr.model.filters import TENT
from fastsr.model.srgb import to_srgb
from training.optics.cameras import log_uniform

_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])


def luma(frames: ndarray) -> ndarray:
    return frames.mean(0)


def random_curve(rng: Generator) -> Callable[[ndarray], ndarray]:
    """sRGB, often with more contrast in the middle tones."""
    contrast = rng.uniform(0, 0.7) * (rng.random() < 0.7)

    def curve(light: ndarray) -> ndarray:
        stored = to_srgb(light).clip(0, 1)
        return stored + contrast * stored * (1 - stored) * (2 * stored - 1)

    return curve


def mosaic_sites(shape: tuple[int, ...]) -> ndarray:
    """(3, 1, h, w): where an RGGB sensor records each colour."""
    rows, cols = np.indices(shape[-2:])
    return (rows % 2 + cols % 2 == np.arange(3).reshape(3, 1, 1, 1)).astype(np.float32)


def demosaicked(light: ndarray, rng: Generator) -> ndarray:
    """Green is interpolated along edges or across them too; red and blue alone, or as differences from green."""
    padded = np.pad((light * mosaic_sites(light.shape)).sum(0), [(0, 0), (4, 4), (4, 4)], "reflect")
    mosaic, sites = padded[:, 2:-2, 2:-2], mosaic_sites(padded.shape)[..., 2:-2, 2:-2]
    follows_edges, follows_detail = rng.random() < 0.8, float(rng.random() < 0.4)
    guesses, roughness = [], []
    for axis in (1, 2):
        far, near, next_, last = (np.roll(padded, step, axis)[:, 2:-2, 2:-2] for step in (-2, -1, 1, 2))
        curvature = follows_detail * (2 * mosaic - far - last)
        guesses.append((near + next_) / 2 + curvature / 4)
        roughness.append(abs(near - next_) + abs(curvature))
    between = np.where(roughness[0] < roughness[1], *guesses) if follows_edges else sum(guesses) / 2
    green = np.where(sites[1] > 0, mosaic, between)
    guide = follows_detail * green
    red, blue = guide + smooth((mosaic - guide) * sites[::2], 2 * TENT)
    return np.array([red, green, blue])[..., 2:-2, 2:-2]


def denoised(frames: ndarray, rng: Generator) -> ndarray:
    """Detail is shrunk by v / (v + level²), for its local variance v."""
    sigma, level = rng.uniform(0.7, 1.6), log_uniform(rng, 0.003, 0.03)
    detail = frames - blurred(frames, sigma)
    return frames - detail * (level**2 / (blurred(luma(detail) ** 2, sigma) + level**2))


def sharpened(frames: ndarray, rng: Generator) -> ndarray:
    """An unsharp mask on luma. Some spare the finest or faintest detail, limit the halos, or favour the dark ones."""
    sigma = log_uniform(rng, 0.55, 2)
    detail = luma(frames) - blurred(luma(frames), sigma)
    if rng.random() < 0.3:
        detail = 1.6 * blurred(detail, 0.6)
    if rng.random() < 0.3:
        threshold = log_uniform(rng, 0.002, 0.015)
        detail -= detail.clip(-threshold, threshold)
    detail *= log_uniform(rng, 0.3, 2.6) / max(sigma, 1)
    if rng.random() < 0.3:
        limit = log_uniform(rng, 0.05, 0.25)
        detail = limit * np.tanh(detail / limit)
    if rng.random() < 0.3:
        detail -= rng.uniform(0, 0.5) * detail.clip(0)
    return frames + detail


def blurred(frames: ndarray, sigma: float) -> ndarray:
    taps = gaussian_taps(sigma)
    return smooth(np.ascontiguousarray(frames), taps) / smooth(np.ones(frames.shape[-2:], np.float32), taps)


def as_jpeg(frames: ndarray, rng: Generator) -> ndarray:
    column = np.moveaxis(quantised(frames), 0, -1).reshape(-1, frames.shape[3], len(frames)).squeeze()
    file = io.BytesIO()
    Image.fromarray(column).save(file, "JPEG", quality=int(rng.uniform(68, 99)))
    return np.moveaxis(np.asarray(Image.open(file)).reshape(*frames.shape[1:], -1), -1, 0) / np.float32(255)


def as_video(frames: ndarray, rng: Generator) -> ndarray:
    """Through H.264 or MPEG-4, with chroma at half size."""
    channels, count, height, width = frames.shape
    planes = mixed(_TO_YCBCR, np.ascontiguousarray(np.broadcast_to(frames, (3, count, height, width))))
    chroma = 0.5 + np.mean([planes[1:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 0)
    packed = quantised(np.hstack([each.reshape(count, -1) for each in (planes[0], *chroma)]))

    is_old, quantiser = rng.random() < 0.3, str(int(log_uniform(rng, 2, 9)))
    encoder = av.CodecContext.create("mpeg4" if is_old else "libx264", "w")
    decoder = av.CodecContext.create("mpeg4" if is_old else "h264", "r")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.framerate = height, width, "yuv420p", 25
    encoder.thread_count = decoder.thread_count = 1
    rate: dict = {"crf": str(rng.integers(14, 31)), "preset": "veryfast"}
    encoder.options = {"qmin": quantiser, "qmax": quantiser} if is_old else rate
    pictures = [av.VideoFrame.from_ndarray(each.reshape(-1, width), "yuv420p") for each in packed]
    packets = [packet for picture in (*pictures, None) for packet in encoder.encode(picture)]
    decoded = [picture.to_ndarray().ravel() for packet in (*packets, None) for picture in decoder.decode(packet)]

    bright, chroma = np.split(np.array(decoded, np.float32) / 255, [height * width], 1)
    bright = bright.reshape(1, count, height, width)
    if channels == 1:
        return bright
    chroma = chroma.reshape(count, 2, height // 2, -1).swapaxes(0, 1).repeat(2, 2).repeat(2, 3)
    return mixed(np.linalg.inv(_TO_YCBCR), np.concatenate([bright, blurred(chroma - 0.5, 0.7)]))


def quantised(frames: ndarray) -> ndarray:
    return (255 * frames + 0.5).clip(0, 255).astype(np.uint8)
