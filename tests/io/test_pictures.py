import struct
import subprocess
import sys
import zlib
from itertools import permutations

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageCms, ImageOps

from fastsr.io import Metadata, open_frames, save_image, stream_frames

Tag, GPS = ExifTags.Base, ExifTags.GPS
PLACE = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48, 51, 29.5), GPS.GPSAltitude: 35.25}
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Tag.Orientation: orientation, Tag.Make: "Acme", Tag.Copyright: "© Zoë".encode()})
    exif[ExifTags.IFD.Exif] = {Tag.ISOSpeedRatings: 800, Tag.ExposureTime: 0.25, Tag.ExifImageWidth: 30}
    exif[ExifTags.IFD.GPSInfo] = PLACE
    return exif


def patches():
    """Flat colours in an asymmetric layout, which lossy formats keep."""
    colours = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[250, 250, 250], [5, 5, 5], [200, 200, 30]]])
    return colours.astype(np.uint8).repeat(32, axis=0).repeat(32, axis=1)


@pytest.mark.parametrize("channels", [1, 3])
def test_16_bit_png_in_and_out(tmp_path, noise, load, channels):
    image = noise(9, 11, channels, dtype=np.uint16)
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(image))
    assert_array_equal(load(tmp_path / "in.png")[0], image, strict=True)
    save_image(tmp_path / "out.png", image)
    assert_array_equal(imagecodecs.png_decode((tmp_path / "out.png").read_bytes()), image.squeeze(), strict=True)


def test_16_bit_jpeg_2000_and_ppm(tmp_path, noise, load):
    image = noise(40, 50, 3, dtype=np.uint16)
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(image))
    (tmp_path / "100%d.ppm").write_bytes(b"P6 50 40 65535\n" + image.astype(">u2").tobytes())
    assert_array_equal(load(tmp_path), [image, image])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.png", "P"), ("a.webp", "RGB")])
def test_exif_orientation(tmp_path, load, name, mode, orientation):
    Image.fromarray(patches()).convert(mode).save(tmp_path / name, exif=camera_exif(orientation))
    with Image.open(tmp_path / name) as stored:
        assert_array_equal(load(tmp_path / name)[0], ImageOps.exif_transpose(stored).convert("RGB"))


@pytest.mark.parametrize("mode", ["RGB", "P", "CMYK"])
def test_tiff_orientation(tmp_path, load, mode):
    Image.fromarray(patches()).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / "a.tif", tiffinfo={274: 6})
    assert_array_equal(load(tmp_path / "a.tif")[0], np.rot90(patches(), -1))


@pytest.mark.parametrize(
    "case", ["P.png", "P.gif", "P.bmp", "P.tif", "CMYK.jpg", "CMYK.tif", "YCbCr.tif", "RGBA.png", "RGBA.tif"]
)
def test_colour_modes(tmp_path, load, case):
    Image.fromarray(patches()).convert(case.split(".")[0], palette=Image.Palette.ADAPTIVE).save(tmp_path / case)
    found = load(tmp_path / case)
    assert not np.ma.isMaskedArray(found)
    assert_allclose(found[0, 16::32, 16::32], patches()[16::32, 16::32].astype(int), atol=3)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_one_bit(tmp_path, noise, load, suffix):
    bits = noise(9, 11) > 127
    Image.fromarray(bits).save(tmp_path / f"a.{suffix}")
    assert_array_equal(load(tmp_path)[0, ..., 0], bits * np.uint8(255), strict=True)


@pytest.mark.parametrize(
    "case", ["2 uint8 png", "4 uint8 png", "2 uint16 png", "4 uint16 png", "2 uint8 tif", "4 uint8 tif"]
)
def test_alpha_is_validity(tmp_path, noise, load, case):
    channels, dtype, suffix = case.split()
    image = noise(9, 11, int(channels), dtype=dtype)
    image[..., -1] = 255
    image[2:4, 5, -1] = 0
    if suffix == "png":
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(image))
    else:
        Image.fromarray(image).save(tmp_path / "a.tif")
    found = load(tmp_path)[0]
    assert_array_equal(found.data, image[..., :-1])
    assert_array_equal(found.mask[..., 0], image[..., -1] == 0)


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
@pytest.mark.parametrize("channels", [1, 3])
def test_animations_give_every_frame(tmp_path, noise, load, suffix, channels):
    stack = noise(4, 9, 11, channels)
    stack[0] = 0  # grey, even in the colour clip
    first, *rest = (Image.fromarray(frame.squeeze()) for frame in stack)
    path = tmp_path / f"a.{suffix}"
    first.save(path, save_all=True, append_images=rest, lossless=True)
    assert_array_equal(load(path), stack, strict=True)
    assert_array_equal(load(path, slice(2, 4)), stack[2:])
    assert_array_equal(list(stream_frames(path)), stack)


def test_16_bit_animated_png(tmp_path, noise, load):
    stack = noise(3, 9, 11, 3, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(stack))
    assert_array_equal(load(tmp_path), stack, strict=True)


def test_a_jpegs_preview_is_not_a_frame(tmp_path):
    picture = Image.fromarray(patches())
    picture.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture.reduce(2)])
    assert open_frames(tmp_path / "a.jpg").shape == (1, 64, 96, 3)


@pytest.mark.parametrize("source", ["jpg", "png"])
@pytest.mark.parametrize("target", ["jpg", "png", "webp", "tif"])
def test_profile_exif_and_resolution_survive(tmp_path, source, target):
    path, out = tmp_path / f"in.{source}", tmp_path / f"out.{target}"
    Image.fromarray(patches()).save(path, exif=camera_exif(6), icc_profile=SRGB, dpi=(100, 200))
    frames = open_frames(path)
    save_image(out, frames.read(0), frames.meta.rescaled((2, 3), (0, 0)))
    with Image.open(out) as saved:
        exif = saved.getexif()
        shot = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        assert saved.info["icc_profile"] == SRGB
        assert (shot[Tag.Make], shot[Tag.ISOSpeedRatings], shot[Tag.ExposureTime]) == ("Acme", 800, 0.25)
        assert exif.get_ifd(ExifTags.IFD.GPSInfo) == PLACE
        assert shot[Tag.Copyright].encode("latin-1").decode() == "© Zoë"
        assert Tag.Orientation not in shot and Tag.ExifImageWidth not in shot
        if target != "webp":
            assert_allclose(np.array(saved.info["dpi"], float), (600, 200), rtol=1e-3)


def test_exif_too_long_for_a_jpeg_does_not_cost_the_result(tmp_path, load):
    exif = Image.Exif()
    exif[Tag.ImageDescription] = 70_000 * "x"
    Image.fromarray(patches()).save(tmp_path / "in.png", exif=exif)
    save_image(tmp_path / "out.jpg", patches(), open_frames(tmp_path).meta)
    assert_allclose(load(tmp_path / "out.jpg")[0], patches().astype(int), atol=4)


@pytest.mark.parametrize(("content", "name"), list(permutations(["jpg", "png", "tif", "webp", "heic"], 2)))
def test_a_picture_under_the_wrong_suffix_is_read_the_same(tmp_path, load, content, name):
    path = tmp_path / f"a.{content}"
    if content == "heic":
        pillow_heif.from_bytes("RGB", (96, 64), patches().tobytes()).save(path)
    else:
        save_image(path, patches().astype(np.uint16) * 257)
    expected = load(path)
    assert_array_equal(load(path.rename(tmp_path / f"a.{name}")), expected, strict=True)


def test_malformed_exif_does_not_cost_the_picture(tmp_path, load):
    Image.fromarray(patches()).save(tmp_path / "a.png", exif=b"Exif\0\0not a TIFF header")
    assert_array_equal(load(tmp_path)[0], patches())


def test_heic_is_upright_with_its_profile(tmp_path):
    picture = pillow_heif.from_bytes("RGB", (96, 64), patches().tobytes())
    picture.save(tmp_path / "a.HEIC", quality=95, exif=camera_exif(6).tobytes(), icc_profile=SRGB)
    frames = open_frames(tmp_path)
    assert_allclose(frames.read(0)[16::32, 16::32], np.rot90(patches(), -1)[16::32, 16::32].astype(int), atol=4)
    assert frames.meta.icc == SRGB and b"Acme" in frames.meta.exif


def test_10_bit_heic_keeps_its_depth(tmp_path, load):
    ramp = np.broadcast_to(np.linspace(0, 65535, 1024).astype(np.uint16)[:, None], (64, 1024, 3))
    pillow_heif.from_bytes("RGB;16", (1024, 64), ramp.tobytes()).save(tmp_path / "a.heic", quality=-1)
    found = load(tmp_path)[0]
    assert len(np.unique(found)) > 800
    assert_allclose(found, ramp.astype(int), atol=200)


def claim_size(path, side):
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def test_an_absurd_header_is_refused(tmp_path, noise, refuses):
    save_image(tmp_path / "a.png", noise(8, 8))
    claim_size(tmp_path / "a.png", 100_000)
    with refuses("100,000 x 100,000 pixels is past the limit"):
        open_frames(tmp_path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_pillows_smaller_limit_does_not_apply(tmp_path, load, refuses, monkeypatch, mode):
    path = tmp_path / "a.jpg"
    Image.fromarray(patches()).convert(mode).save(path, exif=camera_exif(6))
    expected, meta = load(path), open_frames(path).meta
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert np.abs(load(path).astype(int) - expected).max() <= 2
    assert (open_frames(path).meta, Image.MAX_IMAGE_PIXELS) == (meta, 100)
    path.write_bytes(path.read_bytes()[:-20])
    with refuses("cut short"):
        open_frames(path)


@pytest.mark.parametrize("suffix", ["bmp", "tga", "pcx", "qoi"])
def test_plain_formats(tmp_path, load, suffix):
    Image.fromarray(patches()).save(tmp_path / f"a.{suffix}")
    assert_array_equal(load(tmp_path), [patches()], strict=True)


def test_imageio_is_loaded_only_for_its_formats(tmp_path):
    save_image(tmp_path / "a.png", patches())
    script = "import sys, fastsr.io; fastsr.io.open_frames(sys.argv[1]); sys.exit('imageio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 0


@pytest.mark.parametrize("white", [100, 4095])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_netpbm_keeps_its_values(tmp_path, noise, load, kind, white):
    stack = noise(1 if kind < 5 else 2, 9, 11, 3 if kind % 3 == 0 else 1, dtype=np.uint16) % white
    with (tmp_path / "a.pnm").open("wb") as file:
        for frame in stack:
            binary = frame.astype("u1" if white < 256 else ">u2").tobytes()
            file.write(f"P{kind}\n# 2 by 2\n11 9\n{white}\n".encode())
            file.write(binary if kind >= 5 else " ".join(map(str, frame.flat)).encode())
    assert_array_equal(load(tmp_path), stack)
    assert open_frames(tmp_path).meta.levels == (0, white)


def test_a_fourth_jpeg_2000_band_is_alpha_only_if_the_file_says_so(tmp_path, noise, load):
    image = noise(40, 50, 4)
    Image.fromarray(image).save(tmp_path / "a.jp2")
    assert_array_equal(load(tmp_path / "a.jp2").mask[0, ..., 0], image[..., 3] == 0)
    (tmp_path / "b.jp2").write_bytes((tmp_path / "a.jp2").read_bytes().replace(b"cdef", b"free"))
    assert_array_equal(load(tmp_path / "b.jp2"), [image], strict=True)


def test_10_bit_avif_keeps_its_depth(tmp_path, noise, load):
    image = noise(16, 24, 3, dtype=np.uint16) >> 6
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(image, 100, bitspersample=10))
    assert_allclose(load(tmp_path)[0] / 65535, image / 1023, atol=1e-4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "jp2", "webp", "avif"])
@pytest.mark.parametrize("fill", [b"", b"\0"])
def test_a_damaged_tail_is_refused(tmp_path, noise, refuses, suffix, fill):
    path = tmp_path / f"a.{suffix}"
    first, *rest = map(Image.fromarray, noise(4, 64, 96, 3))
    first.save(path, **({"save_all": True, "append_images": rest} if suffix == "gif" else {}))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 6 // 10] + fill * (len(data) * 4 // 10 + 1))
    with refuses("cannot be read"):
        open_frames(path)


@pytest.mark.parametrize("source", ["png", "jpg", "tif", "gif"])
@pytest.mark.parametrize("target", ["png", "jpg", "tif", "gif"])
def test_pixel_aspect_survives(tmp_path, source, target):
    path, out = tmp_path / f"in.{source}", tmp_path / f"out.{target}"
    save_image(path, patches(), Metadata(aspect=3 / 2))
    save_image(out, patches(), open_frames(path).meta.rescaled((2, 4)))
    with av.open(out) as saved:
        assert saved.streams.video[0].sample_aspect_ratio == 3 / 4


def test_a_flat_webp_is_not_taken_for_a_damaged_one(tmp_path):
    Image.new("RGB", (1000, 1000)).save(tmp_path / "a.webp")
    assert (tmp_path / "a.webp").read_bytes().endswith(bytes(64))
    assert open_frames(tmp_path).shape == (1, 1000, 1000, 1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("width", [64, 96])
def test_pictures_under_different_orientation_tags_are_one_burst(tmp_path, load, suffix, width):
    """Whether the tags are the camera's guesses, or the pixels were truly stored turned."""
    picture = patches()[:, :width]
    for k, (turns, tag) in enumerate([(0, 1), (0, 6), (0, 3), (0, 8), (1, 6), (2, 3)]):
        exif = Image.Exif()
        exif[Tag.Orientation] = tag
        Image.fromarray(np.rot90(picture, turns)).save(tmp_path / f"{k}.{suffix}", exif=exif)
    assert_array_equal(load(tmp_path), [picture] * 6)
