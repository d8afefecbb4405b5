"""A result in a few plain facts, for the command line and the report."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy import ndarray

from fastsr.explain.record import Record

_NAMED = 3  # dropped frames per reason, and reasons
_SHOWN = 0.0005  # the least share that rounds to more than nothing
_LEAST_SHAKE = 0.1  # sigma, in output pixels


def facts(result: Record) -> dict[str, Any]:
    """Ready for JSON."""
    names, flaws = result.names, result.scene.request.flaws
    return {
        "shape": [int(size) for size in result.image.shape],
        "dtype": result.image.dtype.name,
        "scale": list(result.scale),
        "frames": len(names),
        "used": len(names) - len(result.dropped),
        "dropped": [{"index": k, "name": names[k], "reason": reason} for k, reason in result.dropped.items()],
        "reference": {"index": result.reference, "name": names[result.reference]},
        "transients": flaws.transients and {"count": flaws.transients.count, "pixels": len(flaws.transients.pixels)},
        "channel_offsets": None if flaws.channel_offsets is None else flaws.channel_offsets.tolist(),
        "row_offset": flaws.row_offset,
        "combed": list(flaws.combing.frames) if flaws.combing else [],
        "motion": result.model,
        "blur": sigma(result.psf),
        "shaken": int(shaken(result).sum()),
        "noise": result.noise,
        "fallback": result.fallback,
        "advice": result.advice and asdict(result.advice),
    }


def lines(found: dict[str, Any]) -> list[tuple[str, str]]:
    """The facts as (label, sentence) pairs."""
    by_reason = defaultdict(list)
    for frame in found["dropped"]:
        by_reason[frame["reason"]].append(frame["name"])
    groups = [f"{_some(names, ', ')} ({reason})" for reason, names in by_reason.items()]
    shake = f", and camera shake in {found['shaken']} of the frames" if found["shaken"] else ""
    pairs = {
        "frames": f"{found['used']} of {found['frames']} used; the reference is {found['reference']['name']}",
        "dropped": _some(groups, "; "),
        "removed": found["transients"] and _removed(**found["transients"]),
        "undone": _undone(found),
        "motion": found["motion"],
        "blur": f"sigma {found['blur']:.2f} output pixels{shake}",
        "noise": f"{found['noise']:.3g}",
        "fallback": found["fallback"] >= _SHOWN
        and f"{found['fallback']:.1%} of the image is a plain enlargement, which fitted better",
        "advice": found["advice"] and found["advice"]["message"],
    }
    return [(label, text) for label, text in pairs.items() if text]


def _removed(count: int, pixels: int) -> str:
    return f"{count} transient{'s' * (count > 1)} that only the reference shows, over {pixels} of its pixels"


def _undone(found: dict[str, Any]) -> str:
    apart = np.hypot(*np.ptp(found["channel_offsets"] or [[0, 0]], axis=0))
    flaws = {
        f"colour channels {apart:.1f} pixels apart": apart,
        f"odd rows {abs(found['row_offset']):.1f} pixels aside": found["row_offset"],
        f"combing in {len(found['combed'])} of the frames": found["combed"],
    }
    return "; ".join(text for text, is_found in flaws.items() if is_found)


def sigma(kernel: ndarray) -> float:
    """Of the round Gaussian that has the kernel's variance. A sharpening camera's dark halo would cancel that."""
    kernel = kernel.clip(0)
    places, shares = np.indices(kernel.shape).reshape(2, -1), kernel.ravel() / kernel.sum()
    variances = (places - (places @ shares)[:, None]) ** 2 @ shares
    return float(np.sqrt(max(variances.mean(), 0)))


def shaken(result: Record) -> ndarray:
    """(N,) booleans."""
    return np.array([kernel.size > 1 and sigma(kernel) > _LEAST_SHAKE for kernel in result.kernels])


def factor(scale: tuple[float, float]) -> str:
    rows, cols = (f"{ratio:.2g}" for ratio in scale)
    return rows if rows == cols else f"{rows},{cols}"


def _some(items: list[str], separator: str) -> str:
    return separator.join(items[:_NAMED]) + (f" and {len(items) - _NAMED} more" if len(items) > _NAMED else "")
