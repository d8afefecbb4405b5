"""What a plan, and telling a call everything, save on small bursts."""

import numpy as np

import fastsr
from bench.large import table
from bench.speed.measure import NOISE, burst, fastest, figure

COUNT = 64


def many():
    """Many small bursts"""
    shot = burst(128)
    bursts, known = [shot.frames.copy() for _ in range(COUNT)], {"motion": shot.motion, "psf": shot.psf, "noise": NOISE}
    ways = {
        "A loop of blind calls": lambda: [fastsr.super_resolve(frames).image for frames in bursts],
        "`super_resolve_many`, blind": lambda: [result.image for result in fastsr.super_resolve_many(bursts)],
        "A loop of calls that are told": lambda: [fastsr.super_resolve(frames, **known).image for frames in bursts],
        "`Plan.map`, with making the plan": lambda: fastsr.Plan((64, 64), **known).map(bursts),
    }
    times, row = (
        fastest(*ways.values()),
        table(f"{COUNT} bursts of 16 x 64 x 64", "Each burst, ms", "Speed-up", "PSNR, dB"),
    )
    for (name, way), seconds in zip(ways.items(), times, strict=True):
        psnr = 10 * np.log10(255**2 / np.mean((way()[0] - shot.truth.astype(float)) ** 2))
        row(name, figure(1e3 * seconds / COUNT), f"{times[0] / seconds:.1f}x", f"{psnr:.1f}")
