"""What no frame shows stays transparent, masked or blank in the output."""

import pickle

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastsr
from fastsr.io import open_frames
from tests.pictures import texture

SHIFTS = np.array([[0, 0], [1, 2], [2, 1], [3, 3]])
KNOWN = {"motion": SHIFTS, "reference": 0, "method": "fuse", "psf": 1, "noise": 1}
CLEAR, HALF, SOLID = np.s_[:, :18], np.s_[:, 22:38], np.s_[:, 42:]  # of the output


@pytest.fixture(scope="module")
def frames():
    """Grey and alpha. The reference alone has a hole, which the others fill."""
    alpha = np.broadcast_to(np.repeat([0, 200, 255], [10, 10, 30]), (40, 50))
    scene = np.dstack([texture((40, 50)).clip(1, 255), alpha]).astype(np.uint8)
    stack = np.array([scene[y : y + 32, x : x + 40] for y, x in SHIFTS])
    stack[0, 10:14, 28:32, 1] = 0
    return stack


@pytest.fixture(scope="module")
def pngs(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cutouts")
    for k, frame in enumerate(frames):
        Image.fromarray(frame[..., [0, 0, 0, 1]]).save(folder / f"{k}.png")
    return folder


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.gif", "a.tif", "streamed.tif"])
def test_transparency_stays(pngs, tmp_path, name):
    result = fastsr.super_resolve(pngs, out=tmp_path / name if name == "streamed.tif" else None, **KNOWN)
    assert np.asarray(result).shape == (64, 80, 3)
    if result.path is None:
        pickle.loads(pickle.dumps(result)).save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        picture = np.asarray(saved.convert("RGBA"))
    for part, alpha in ((CLEAR, 0), (HALF, 255 if name == "a.gif" else 200), (SOLID, 255)):
        assert_array_equal(picture[part][..., 3], alpha)
    assert_allclose(picture[SOLID][..., :3], result.image[SOLID].astype(int), atol=4 * (name == "a.gif"))


def test_a_region_that_is_opaque_gets_no_alpha(pngs, tmp_path):
    fastsr.super_resolve(pngs, roi=(4, 22, 20, 16), **KNOWN).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as saved:
        assert saved.mode == "RGB"


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_tiffs_internal_mask_stays(frames, tmp_path, is_streamed):
    for k, frame in enumerate(frames):
        with tifffile.TiffWriter(tmp_path / f"{k}.tif") as tiff:
            tiff.write(frame[..., 0], metadata=None)
            tiff.write(frame[..., 1] > 0, subfiletype=4, photometric="mask", compression="zlib", metadata=None)
    assert_array_equal(open_frames(tmp_path).read(1).mask[..., 0], frames[1, ..., 1] == 0)
    result = fastsr.super_resolve(tmp_path, out=tmp_path / "out.tif" if is_streamed else None, **KNOWN)
    if not is_streamed:
        result.save(tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        image, valid = (page.asarray() for page in tiff.pages)
    assert_array_equal(image, np.asarray(result))
    assert_array_equal(valid, np.broadcast_to(np.arange(80) >= 20, (64, 80)))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_what_is_blank_in_fits_stays_blank(frames, tmp_path, dtype):
    cube = np.where(frames[..., 1] > 0, frames[..., 0].astype(dtype), np.nan if dtype == "f4" else -1).astype(dtype)
    fits.writeto(tmp_path / "in.fits", cube, fits.Header({} if dtype == "f4" else {"BLANK": -1}))
    fastsr.super_resolve(tmp_path, **KNOWN).save(tmp_path / "out.fits")
    assert_array_equal(np.isnan(fits.getdata(tmp_path / "out.fits")), np.broadcast_to(np.arange(80) < 20, (64, 80)))


def test_premultiplied_alpha_is_divided_out(tmp_path, load):
    image = np.full((9, 11, 4), (40, 20, 10, 51), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb", extrasamples=["assocalpha"])
    assert_array_equal(load(tmp_path)[0, 0, 0], (200, 100, 50))
