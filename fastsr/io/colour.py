"""Colour spaces that a file states without an ICC profile.

They are held as PNG's chunks, since PNG has one for each way of stating them. Other outputs get a profile.
"""

import struct
from typing import Any

import numpy as np

from fastsr.model.srgb import to_linear

ColourTags = tuple[tuple[bytes, bytes], ...]  # chunk name, content

CHUNKS = (b"cICP", b"mDCV", b"cLLI", b"sRGB", b"gAMA", b"cHRM")

_D65, _ILLUMINANT_C, _P3 = (0.3127, 0.329), (0.31, 0.316), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_PRIMARIES = {  # by their codes in ITU-T H.273: the x and y of white, red, green and blue
    1: (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}  # by transfer code
_BT709, _PQ, _HLG = (1, 6, 7, 14, 15), 16, 18
_UNSPECIFIED, _SRGB = 2, 13
_DIFFUSE_WHITE = 203  # cd/m², which a viewer without HDR shows as white


def from_codes(primaries: int, transfer: int) -> ColourTags:
    """For full-range RGB with these H.273 codes. sRGB needs no tag, and stands in for what is unspecified."""
    codes = (1 if primaries == _UNSPECIFIED else primaries, _SRGB if transfer == _UNSPECIFIED else transfer)
    return () if codes == (1, _SRGB) else ((b"cICP", bytes((*codes, 0, 1))),)


def from_levels(mastering: tuple[float, ...], content: tuple[int, ...]) -> ColourTags:
    """The display's red, green, blue and white as x, y, and its most and least cd/m²; then MaxCLL and MaxFALL."""
    tags = []
    if mastering:
        points, nits = (round(50_000 * xy) for xy in mastering[:8]), (round(10_000 * each) for each in mastering[8:])
        tags.append((b"mDCV", struct.pack(">8H2I", *points, *nits)))
    if content:
        tags.append((b"cLLI", struct.pack(">2I", *(10_000 * each for each in content))))
    return tuple(tags)


def profile(tags: ColourTags, is_grey: bool) -> bytes | None:
    """The ICC profile that says the same."""
    found = dict(tags)
    if b"cICP" not in found and (b"sRGB" in found or not found.keys() & {b"gAMA", b"cHRM"}):
        return None
    primaries, transfer = found.get(b"cICP", (1, _SRGB))[:2]
    xy, curve = _PRIMARIES.get(primaries, _PRIMARIES[1]), _curve(transfer)
    if b"cICP" not in found:
        if b"cHRM" in found:
            xy = tuple(number / 1e5 for number in struct.unpack(">8I", found[b"cHRM"]))
        if gamma := int.from_bytes(found.get(b"gAMA", b"")):
            curve = {"gamma": 1e5 / gamma}
    if is_grey:
        return built_in("gray", whitepoint=xy[:2], **curve)
    icc = built_in("rgb", whitepoint=xy[:2], primaries=xy[2:], **curve)
    return _with_tag(icc, b"cicp", found[b"cICP"]) if b"cICP" in found else icc


def built_in(name: Any, **options: Any) -> bytes:
    """One of Little CMS's profiles, without its date, so that every run gives the same bytes."""
    import imagecodecs

    icc = imagecodecs.cms_profile(name, **options)
    return icc[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + icc[36:]


def _curve(transfer: int) -> dict[str, Any]:
    """From stored values to light."""
    if transfer in _GAMMAS:
        return {"gamma": _GAMMAS[transfer]}
    v = np.linspace(0, 1, 1024, dtype=np.float32)
    if transfer == _PQ:
        root = v ** (32 / 2523)
        light = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        light *= 10_000 / _DIFFUSE_WHITE
    elif transfer == _HLG:
        scene = np.where(v < 0.5, v**2 / 3, (np.exp((v - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = scene**1.2 * 1000 / _DIFFUSE_WHITE
    elif transfer in _BT709:
        light = np.where(v < 0.081, v / 4.5, ((v + 0.099) / 1.099) ** (1 / 0.45))
    else:
        light = to_linear(v)
    return {"transferfunction": np.rint(65535 * light.clip(0, 1)).astype(np.uint16)}


def _with_tag(icc: bytes, name: bytes, content: bytes) -> bytes:
    """One more entry in the tag table, which moves every tag 12 bytes on."""
    count = int.from_bytes(icc[128:132])
    table = np.frombuffer(icc, ">u4", 3 * count, 132).reshape(count, 3) + np.array([0, 12, 0])
    tag = name + bytes(4) + content
    entries = table.astype(">u4").tobytes() + name + struct.pack(">II", len(icc) + 12, len(tag))
    rest = icc[4:128] + struct.pack(">I", count + 1) + entries + icc[132 + 12 * count :] + tag
    return struct.pack(">I", 4 + len(rest)) + rest
