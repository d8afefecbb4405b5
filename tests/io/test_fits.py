import pickle

import numpy as np
import pytest
from astropy import units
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


PC = CDELT | {"PC1_2": 0.3, "PC2_1": -0.2}
TPV = {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0, "PV1_4": 0.5, "PV2_6": -0.7}
OLD_PC = CDELT | {"PC001001": 0.9, "PC001002": 0.3, "PC002001": -0.2, "PC002002": 0.9}
DSS = {
    **{"PLTRAH": 5, "PLTRAM": 20, "PLTRAS": 0.0, "PLTDECSN": "+", "PLTDECD": 30, "PLTDECM": 0, "PLTDECS": 0.0},
    **{"CNPIX1": 4000, "CNPIX2": 9001, "XPIXELSZ": 25.0, "YPIXELSZ": 25.0, "PPO3": 177e3, "PPO6": 177e3},
    **{f"AMD{axis}{term}": {1: 67.2, 2: 0.1, 4: 1e-4}.get(term, 0.0) for axis in "XY" for term in range(1, 14)},
}


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("cards", [CD, CD | SIP, CD | TPV, CDELT, CDELT | {"CROTA2": 20}, PC, OLD_PC, DSS, {}])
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


def saved_header(tmp_path, cards):
    fits.writeto(tmp_path / "in.fits", np.ones((20, 30), np.float32), fits.Header(cards))
    save_image(tmp_path / "out.fits", np.ones((40, 60), np.float32), open_frames(tmp_path).meta.rescaled((2, 2)))
    return fits.getheader(tmp_path / "out.fits")


def test_a_star_keeps_its_magnitude(tmp_path):
    zero_points = dict.fromkeys(("MAGZERO", "MAGZP", "MAGZPT", "PHOTZP", "ZEROPT", "ZP", "ZPT_AB"), 25.0)
    saved = saved_header(tmp_path, zero_points | {"PHOTFLAM": 1e-19, "PHOTZPT": -21.1, "FLUXMAG0": 1e10})
    assert_allclose([saved[key] - 2.5 * np.log10(4) for key in zero_points], 25)
    assert (saved["PHOTFLAM"], saved["PHOTZPT"], saved["FLUXMAG0"]) == (2.5e-20, -21.1, 4e10)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("Jy/pixel", 4), ("0.25 mJy", 4), ("electron/s", 4), ("MJy/sr", 1), ("Jy/beam", 1), ("K", 1), ("adu", 1)],
)
def test_flux_in_a_pixel_shrinks_with_it_and_surface_brightness_does_not(tmp_path, unit, factor):
    assert units.Unit(unit).to(saved_header(tmp_path, {"BUNIT": unit})["BUNIT"]) == pytest.approx(factor)


def test_no_card_points_at_a_table_that_was_left_behind(tmp_path):
    sky = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 1.0, "CRPIX2": 1.0} | CD
    tables = {"CPDIS1": "Lookup", "DP1.EXTVER": 1, "D2IMDIS1": "Lookup", "D2IM1.EXTVER": 1, "CQDIS2": "Lookup"}
    tables |= {"DQ2.EXTVER": 2, "CTYPE3": "TIME-TAB", "PS3_0": "WCS-TAB"}
    saved = saved_header(tmp_path, sky | tables)
    assert not set(tables) & set(saved)
    assert WCS(saved).has_celestial


@pytest.mark.parametrize(
    "cards", [{"EXTNAME": "ERROR"}, {"EXTNAME": "SCI_RMS"}, {"EXTNAME": "SKY"}, {"HDUCLAS2": "ERROR"}], ids=str
)
def test_an_extension_about_a_cube_is_not_more_frames(tmp_path, noise, load, cards):
    cube = noise(5, 20, 30)
    fits.HDUList([fits.PrimaryHDU(cube), fits.ImageHDU(cube // 9, fits.Header(cards))]).writeto(tmp_path / "a.fits")
    assert_array_equal(load(tmp_path)[..., 0], cube)


def test_a_mask_extension_masks(tmp_path, noise, load):
    bad = noise(20, 30) > 200
    fits.HDUList([fits.PrimaryHDU(noise(20, 30)), fits.ImageHDU(bad.view("u1"), name="MASK")]).writeto(
        tmp_path / "a.fits"
    )
    assert_array_equal(load(tmp_path).mask[..., 0], [bad])


def test_a_spectrums_planes_are_channels(tmp_path, noise):
    fits.writeto(tmp_path / "a.fits", noise(5, 20, 30), fits.Header({"CTYPE3": "WAVE"}))
    frames = open_frames(tmp_path)
    assert frames.shape == (1, 20, 30, 5)
    save_image(tmp_path / "out.fits", frames.read(0), frames.meta)
    assert fits.getval(tmp_path / "out.fits", "CTYPE3") == "WAVE"


def test_chips_of_one_camera_are_refused(tmp_path, noise, refuses):
    chips = [fits.ImageHDU(noise(20, 30), fits.Header({"CCDCHIP": k}), "SCI") for k in (1, 2)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto(tmp_path / "a.fits")
    with refuses("different chips"):
        open_frames(tmp_path)


@pytest.mark.parametrize("tail", ["cut", "zeros"])
def test_extensions_that_break_off_are_refused(tmp_path, noise, refuses, tail):
    path = tmp_path / "a.fits"
    fits.HDUList([fits.PrimaryHDU(), *map(fits.ImageHDU, noise(4, 40, 50))]).writeto(path)
    data = path.read_bytes()
    path.write_bytes(data[: 5 * 2880 + 100] if tail == "cut" else data[: 5 * 2880].ljust(len(data), b"\0"))
    with refuses("cannot be read"):
        open_frames(path)
