"""Colour spaces that are stated without a profile."""

import io
import struct
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from fastsr.io import Metadata, boxes, open_frames, png, save_image, write_video
from fastsr.model.srgb import to_srgb
from tests.clips import clip, record

GREY = np.full((16, 16, 3), 100, np.uint8)


def copy(path, suffix):
    frames, out = open_frames(path), path.with_name(f"out.{suffix}")
    save_image(out, frames.read(0), frames.meta.rescaled((2, 2)))
    return out


def profile(path):
    with Image.open(path) as saved:
        return ImageCms.ImageCmsProfile(io.BytesIO(saved.info["icc_profile"]))


def write_png(path, image, chunks):
    info = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        info.add(name, content)
    Image.fromarray(image).save(path, pnginfo=info)


@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
def test_a_cameras_adobe_rgb_gets_its_profile(tmp_path, target):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(GREY).save(tmp_path / "a.jpg", exif=exif)
    assert_allclose(profile(copy(tmp_path / "a.jpg", target)).profile.green_primary[1][:2], (0.23, 0.70), atol=0.01)


@pytest.mark.parametrize("image", [GREY, GREY[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize("chunks", [{b"gAMA": struct.pack(">I", 100_000)}, {b"cICP": bytes((1, 8, 0, 1))}], ids=str)
def test_linear_light_is_shown_as_such_from_a_jpeg(tmp_path, chunks, image):
    write_png(tmp_path / "a.png", image, chunks)
    out = copy(tmp_path / "a.png", "jpg")
    with Image.open(out) as saved:
        shown = ImageCms.profileToProfile(saved, profile(out), ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert_allclose(np.asarray(shown), 255 * to_srgb(100 / 255), atol=2)


def test_a_pngs_colour_chunks_and_hdr_levels_survive(tmp_path):
    chunks = {b"cICP": bytes((9, 16, 0, 1)), b"cLLI": struct.pack(">2I", 10**7, 4 * 10**6), b"mDCV": bytes(range(24))}
    save_image(tmp_path / "a.png", GREY, Metadata(colour=tuple(chunks.items())))
    assert chunks.items() <= png.chunks(copy(tmp_path / "a.png", "png").read_bytes()).items()
    icc = profile(copy(tmp_path / "a.png", "tif"))
    assert b"cicp\0\0\0\0" + chunks[b"cICP"] in icc.tobytes()
    assert_allclose(icc.profile.red_primary[1][:2], (0.708, 0.292), atol=0.01)


def test_srgb_needs_no_profile(tmp_path):
    write_png(tmp_path / "a.png", GREY, {b"sRGB": b"\0", b"gAMA": struct.pack(">I", 45455)})
    with Image.open(copy(tmp_path / "a.png", "jpg")) as saved:
        assert "icc_profile" not in saved.info


@pytest.mark.parametrize("suffix", ["hif", "avif"])
def test_nclx_survives(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "hif":
        picture = pillow_heif.from_bytes("RGB", (16, 16), GREY.tobytes())
        picture.save(path, color_primaries=9, transfer_characteristics=16, matrix_coefficients=9)
    else:
        data = imagecodecs.avif_encode(GREY)
        at = data.index(b"nclx") + 4
        path.write_bytes(data[:at] + struct.pack(">2H", 9, 16) + data[at + 4 :])
    assert png.chunks(copy(path, "png").read_bytes())[b"cICP"] == bytes((9, 16, 0, 1))


def test_heifs_hdr_levels_and_aspect_in_pngs_terms():
    green, blue, red, rest = b"gggg", b"bbbb", b"rrrr", bytes(range(12))
    contents = {b"clli": struct.pack(">2H", 1000, 400), b"mdcv": green + blue + red + rest}
    contents[b"pasp"] = struct.pack(">2I", 4, 3)
    header = b"".join(struct.pack(">I", 8 + len(content)) + name + content for name, content in contents.items())
    expected = {b"cLLI": struct.pack(">2I", 10**7, 4 * 10**6), b"mDCV": red + green + blue + rest}
    assert dict(boxes.hdr_levels(header)) == expected
    assert boxes.aspect(header) == 4 / 3


def test_hdr_and_pixel_aspect_pass_from_video_to_still_and_back(tmp_path):
    levels = "mastering-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):cll=1000,400"
    tags = {"color_primaries": 9, "color_trc": 16, "sample_aspect_ratio": Fraction(4, 3)}
    path = record(tmp_path / "a.mp4", clip(3, 64, 64), "libx264", "yuv420p10le", {"x264-params": levels}, **tags)
    still = copy(path, "png")
    assert png.chunks(still.read_bytes()).items() >= {
        (b"cICP", bytes((9, 16, 0, 1))),
        (b"mDCV", struct.pack(">8H2I", 34000, 16000, 13250, 34500, 7500, 3000, 15635, 16450, 10**7, 50)),
        (b"cLLI", struct.pack(">2I", 10**7, 4 * 10**6)),
    }
    write_video(tmp_path / "out.mp4", [open_frames(still).read(0)], still)
    with av.open(tmp_path / "out.mp4") as video:
        stream = video.streams.video[0]
        assert (stream.codec_context.color_trc, stream.sample_aspect_ratio) == (16, Fraction(4, 3))


def test_a_still_from_ordinary_video_has_no_colour_tag(tmp_path):
    assert open_frames(record(tmp_path / "a.mp4", clip(2), color_primaries=1, color_trc=1)).meta.colour == ()
