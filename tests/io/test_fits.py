import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

from fastsr.io import open_frames, save_image


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "f4", "f8"])
@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_cubes_read_and_write_as_astropy_does(tmp_path, noise, load, dtype, name):
    cube = noise(3, 20, 30, dtype=dtype)
    fits.writeto(tmp_path / name, cube)
    assert_array_equal(load(tmp_path)[..., 0], cube, strict=True)
    save_image(tmp_path / "out.fits", cube[0], open_frames(tmp_path).meta)
    assert_array_equal(fits.getdata(tmp_path / "out.fits"), cube[0])


def test_scaled_and_blank_values(tmp_path, noise, load):
    hdu = fits.PrimaryHDU(noise(20, 30, dtype=np.int16))
    hdu.data[3, 4] = -7
    hdu.header.update(BSCALE=0.5, BZERO=100, BLANK=-7)
    hdu.writeto(tmp_path / "a.fits")
    assert_array_equal(load(tmp_path)[0, ..., 0].filled(np.nan), fits.getdata(tmp_path / "a.fits"))


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_extensions_are_frames_but_error_planes_are_not(tmp_path, noise, load, kind):
    stack = noise(2, 20, 30, dtype=np.uint16)
    hdus = [kind(frame // divisor, name=name) for frame in stack for name, divisor in (("SCI", 1), ("ERR", 9))]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"OBJECT": "M31"})), *hdus]).writeto(tmp_path / "a.fits")
    assert_array_equal(load(tmp_path)[..., 0], stack, strict=True)
    assert ("OBJECT", "M31", "") in open_frames(tmp_path).meta.fits


@pytest.mark.parametrize(
    ("cards", "cfa"), [({}, "RGGB"), ({"XBAYROFF": 1}, "GRBG"), ({"ROWORDER": "BOTTOM-UP"}, "GBRG")]
)
def test_bayer_pattern(tmp_path, noise, cards, cfa):
    fits.writeto(tmp_path / "a.fits", noise(20, 30), fits.Header({"BAYERPAT": "RGGB", **cards}))
    meta = open_frames(tmp_path).meta
    assert meta.cfa == cfa
    save_image(tmp_path / "out.fits", noise(40, 60, 3), meta.rescaled((2, 2), (0, 0)))
    assert "BAYERPAT" not in fits.getheader(tmp_path / "out.fits")


CD = {"CD1_1": -2e-3, "CD1_2": 4e-4, "CD2_1": 5e-4, "CD2_2": 3e-3}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_0_2": 1e-3, "B_1_1": 2e-3}
CDELT = {"CDELT1": -2e-3, "CDELT2": 3e-3}


@pytest.mark.parametrize("cards", [CD, CD | SIP, CDELT, CDELT | {"CROTA2": 20}, CDELT | {"PC1_2": 0.3, "PC2_1": -0.2}])
def test_each_frames_stars_keep_their_place_in_the_sky(tmp_path, noise, cards):
    for k in (0, 1):
        sky = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 80 + k, "CRVAL2": 30, "CRPIX1": 12, "CRPIX2": 6.5}
        header = fits.Header(sky | cards | {"XPIXSZ": 9.0, "HIERARCH ESO DET GAIN": 2})
        header.add_history("calibrated")
        fits.writeto(tmp_path / f"{k}.fits", noise(20, 30), header, checksum=True)
    meta = pickle.loads(pickle.dumps(open_frames(tmp_path).metadata(1)))
    save_image(tmp_path / "out.fits", noise(30, 60, dtype=np.float32), meta.rescaled((2, 3), (5, 7)))
    saved = fits.getheader(tmp_path / "out.fits")
    cols, rows = np.array([[7, 20, 26], [5, 9, 19]])
    found = WCS(saved).all_pix2world((cols - 7 + 0.5) * 3 - 0.5, (rows - 5 + 0.5) * 2 - 0.5, 0)
    assert_allclose(found, WCS(header).all_pix2world(cols, rows, 0), atol=1e-9, rtol=0)
    assert (saved["XPIXSZ"], saved["ESO DET GAIN"], saved["HISTORY"][0]) == (3, 2, "calibrated")
    assert "CHECKSUM" not in saved


def test_a_malformed_card_does_not_cost_the_picture(tmp_path, noise):
    path = tmp_path / "a.fits"
    fits.writeto(path, noise(20, 30), fits.Header({"SITE": "xxxx", "NOTE": "yyyy", "OBJECT": "M31"}))
    path.write_bytes(path.read_bytes().replace(b"'xxxx    '", b"12:30 oops").replace(b"yyyy", b"\xb0C\t "))
    frames = open_frames(path)
    save_image(tmp_path / "out.fits", frames.read(0), frames.meta)
    assert fits.getval(tmp_path / "out.fits", "OBJECT") == "M31"
