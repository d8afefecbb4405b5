"""The motion of every frame, be it one that a merge would do without."""

from dataclasses import replace

from numpy import ndarray

from fastsr.estimate.selection.screening import most_used, spare_frames
from fastsr.pipeline.estimation import estimate_scene
from fastsr.pipeline.tiles.diagnostics import public_motion
from fastsr.scene.request import Request


def place_frames(request: Request) -> ndarray:
    """The frames that were left out are registered in batches, each with the same reference."""
    scene = estimate_scene(request)
    motion, left_out, size = public_motion(scene), spare_frames(scene.selection), most_used(request)
    request = replace(request, reference=int(scene.used[scene.reference]))
    request = replace(request, motion="flow") if scene.motion.flow else request
    for first in range(0, len(left_out), size):
        part = estimate_scene(replace(request, only=left_out[first : first + size]))
        if not scene.motion.flow:
            motion[part.used] = part.motion.maps
        elif part.motion.flow:
            motion[part.used] = public_motion(part)[part.used]
    return motion
