"""Which codecs each container takes, and how each is set up."""

import os
from pathlib import Path
from typing import NamedTuple

from fastsr.errors import InputError
from fastsr.io.video.colour import LightLevels


class Encoder(NamedTuple):
    name: str
    library: str
    options: dict[str, str]
    depths: tuple[int, ...]
    crf: int | None = None  # the default, if it takes one
    crfs: range = range(0)
    has_alpha: bool = False
    min_side: int = 1

    def pixel_format(self, depth: int, is_even: bool, has_alpha: bool) -> str:
        if self is FFV1:  # RGB loses nothing, and needs no matrix, which AVI could not state
            return ("bgra" if has_alpha else "bgr0") if depth == 8 else f"gbr{'a' * has_alpha}p{depth}le"
        if self is PRORES:
            return "yuva444p10le" if has_alpha else "yuv422p10le" if is_even else "yuv444p10le"
        # Subsampled chroma needs even sizes in H.264 and HEVC.
        chroma = "420" if is_even or self is AV1 or has_alpha else "444"
        return f"yuv{'a' * has_alpha}{chroma}p" + (f"{depth}le" if depth > 8 else "")

    def settings(self, crf: int | None, light: LightLevels) -> dict[str, str]:
        settings = self.options | ({"crf": str(self.crf if crf is None else crf)} if self.crfs else {})
        content = ",".join(map(str, light.content))
        if self is H264:
            settings["x264-params"] = _listed({"mastering-display": _display(light.whole_numbers()), "cll": content})
        elif self is HEVC:
            levels = {"master-display": _display(light.whole_numbers()), "max-cll": content}
            settings["x265-params"] = _listed({"log-level": "none", **levels})
        elif self is AV1:
            os.environ.setdefault("SVT_LOG", "1")  # the only way to keep its banner off the terminal
            settings["svtav1-params"] = _listed(
                {"mastering-display": _display(light.mastering), "content-light": content}
            )
        return settings


H264 = Encoder("h264", "libx264", {"preset": "fast"}, (8, 10), 14, range(52))
# x265 corrupts memory on narrow frames.
HEVC = Encoder("hevc", "libx265", {"preset": "fast"}, (8, 10, 12), 16, range(52), min_side=64)
AV1 = Encoder("av1", "libsvtav1", {"preset": "8"}, (8, 10), 20, range(1, 64), min_side=64)
VP9 = Encoder("vp9", "libvpx-vp9", {"b": "0", "cpu-used": "4", "row-mt": "1"}, (8,), 18, range(64), has_alpha=True)
PRORES = Encoder("prores", "prores_ks", {}, (10,), has_alpha=True)
FFV1 = Encoder("ffv1", "ffv1", {"level": "3"}, (8, 10, 12, 16), has_alpha=True)

# For each container: the codecs to choose from, best first, and others that it takes on request.
_CONTAINERS = {
    **dict.fromkeys((".mp4", ".m4v"), ((H264, HEVC), (AV1,))),
    ".mov": ((H264, HEVC, PRORES), ()),
    ".mkv": ((H264, FFV1), (HEVC, AV1, VP9)),
    ".webm": ((VP9,), (AV1,)),
    ".avi": ((FFV1,), (H264,)),
}


def candidates(path: Path, codec: str | None, crf: int | None) -> list[Encoder]:
    """The encoders that fit the container and the request."""
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError(f"{path}: cannot write a video as '{path.suffix}'; use {' '.join(_CONTAINERS)} or a folder/")
    usual, others = _CONTAINERS[path.suffix.lower()]
    known = {encoder.name: encoder for encoder in (*usual, *others)}
    if codec is not None and codec not in known:
        raise InputError(f"codec: {path.suffix} does not take {codec!r}; use one of {', '.join(known)}")
    asked = list(usual) if codec is None else [known[codec]]
    if fitting := [encoder for encoder in asked if crf is None or crf in encoder.crfs]:
        return fitting
    if crfs := asked[0].crfs:
        raise InputError(f"crf: {crf} makes no sense for {asked[0].name}; give {crfs[0]} (the best) to {crfs[-1]}")
    raise InputError(f"crf: {asked[0].name} has a fixed quality; leave it out, or use the codec h264")


def choose(encoders: list[Encoder], depth: int, has_alpha: bool, is_hdr: bool, side: int) -> tuple[Encoder, int]:
    """The first encoder and depth that lose the least. Players expect HDR as HEVC, but fewer of them play it."""
    wanted = [encoder for encoder in encoders if is_hdr or encoder is not HEVC] or encoders
    choices = [(encoder, bits) for encoder in wanted for bits in encoder.depths if side >= encoder.min_side]
    if not choices:
        raise InputError(f"codec: {wanted[0].name} needs {wanted[0].min_side} pixels a side; use another codec")
    return max(choices, key=lambda pair: (has_alpha and pair[0].has_alpha, min(pair[1], depth), pair[0] is HEVC))


def _display(numbers: tuple[float, ...]) -> str:
    return "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})".format(*numbers) if numbers else ""


def _listed(parameters: dict[str, str]) -> str:
    return ":".join(f"{name}={value}" for name, value in parameters.items() if value)
