"""fastsr against its peers. Each section returns its ratios for the chart."""

import json
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import fastsr
from bench.large import table
from bench.quality import psnr
from bench.speed import opencv_solver
from bench.speed.measure import burst, fastest, figure, megapixels, python
from fastsr.model.convolution import width
from fastsr_kernels.jit import thread_count

CALLS = {  # keywords of `burst`, and whether fastsr is told the blur
    "Small frames, x2": ({"side": 128}, True),
    "Grey, x2": ({"side": 1024, "roll": 1}, True),
    "Grey, x4": ({"side": 1024, "scale": 4, "count": 32, "roll": 1}, True),
    "Colour, x2": ({"side": 720, "colour": True, "roll": 1}, True),
    "Blind, x2": ({"side": 1024, "roll": 1}, False),
}
# The peer's best PSNR on this photograph, to within 0.1 dB, in the fewest steps.
TUNED = {2: {"weight": 0.35, "rounds": 3, "steps": 5}, 4: {"weight": 0.125, "rounds": 4, "steps": 6}}
WIDENING = 1.05  # of the true blur, which also suits it best


def opencv():
    """Against a tuned OpenCV solver that is told the blur"""
    cv2.setNumThreads(thread_count())
    row, leads = table("Race", "Frames", "fastsr, ms", "OpenCV, ms", "Times faster", "MP/s", "Quality"), {}
    races = {name: partial(_calls, burst(**shooting), told) for name, (shooting, told) in CALLS.items()}
    races |= {f"Operator, x{n}": partial(_operators, burst(**CALLS[f"Grey, x{n}"][0])) for n in (2, 4)}
    for name, race in races.items():
        shot, (*rivals, quality, remark) = race.args[0], race()
        ours, theirs = fastest(*rivals, budget=3)
        rate, leads[name] = megapixels(shot.truth) / ours, (theirs / ours, remark)
        frames = " x ".join(map(str, shot.frames.shape))
        row(name, frames, *map(figure, (1e3 * ours, 1e3 * theirs, theirs / ours, rate)), quality)
    return {"a tuned OpenCV solver": leads}


def _calls(shot, told):
    """Frames in, image out, registration included."""
    scale, sigma = _scale(shot), WIDENING * width(shot.psf)
    ours = partial(fastsr.super_resolve, shot.frames, scale, psf=shot.psf if told else None)
    rolls = shot.motion.ndim == 3
    theirs = partial(
        opencv_solver.super_resolve, shot.frames, scale, shot.reference, sigma, rolls=rolls, **TUNED[scale]
    )
    score, peer_score = psnr(ours().image, shot.truth), psnr(theirs(), shot.truth)
    return ours, theirs, f"{score:.2f} dB against {peer_score:.2f}", f", {score - peer_score:+.1f} dB"


def _operators(shot):
    """One forward and one adjoint."""
    shape, scale, sigma, image = shot.frames.shape[1:], _scale(shot), width(shot.psf), np.float32(shot.truth)
    ours = fastsr.ImagingModel(shape, scale=scale, motion=shot.motion, psf=sigma)
    theirs = opencv_solver.Operator(shape, scale, shot.motion[:, [1, 0]][..., [1, 0, 2]], sigma)
    apart = (ours.forward(image) - theirs.forward(image))[:, 16:-16, 16:-16]
    quality = f"{np.sqrt(np.mean(apart**2)):.2f} levels apart"
    return lambda: ours.adjoint(ours.forward(image)), lambda: theirs.adjoint(theirs.forward(image)), quality, ""


def _scale(shot):
    return len(shot.truth) // shot.frames.shape[1]


def scipy():
    """Against the SciPy reference"""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        python("-m", "pytest", "bench", f"--benchmark-json={report}")
        results = [each["extra_info"] for each in json.loads(report.read_text())["benchmarks"]]
    row = table("Race", "fastsr, ms", "SciPy, ms", "Times faster", "MP/s", "Quality")
    for each in results:
        numbers = 1e3 * each["seconds"], 1e3 * each["scipy_seconds"], each["ratio"], each["megapixels_per_second"]
        row(each["name"], *map(figure, numbers), each["quality"])
    print("\nThe reference is literal: it warps each frame at high resolution, and blurs it with the whole 2-D kernel.")
    print("In whole calls, both sides are told the motion, the blur and the noise.")
    return {"the SciPy reference": {each["name"]: (each["ratio"], "") for each in results if each["charted"]}}
