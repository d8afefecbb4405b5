"""GeoTIFFs and FITS images of different extents, sizes and rotations."""

import json

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from scipy import ndimage

import fastsr
from fastsr import cli
from fastsr.model.geometry import pixel_positions, project, shifting
from tests.pictures import bicubic, noisy, photograph, psnr

SCENE = photograph(512)
BLURRED = ndimage.gaussian_filter(SCENE, 0.8)
RNG = np.random.default_rng(0)
SIZES = [(70, 90), (60, 56), (200, 190), (64, 48), (48, 56), (80, 80), (56, 72), (64, 64), (90, 60)]
REFERENCE, CORNER = 4, np.array([150, 140])  # the latter in the scene, at the frames' resolution
TRUTH = SCENE[300:396, 280:392]


def layout(turned):
    """Each frame's true map to the reference, and the one that its file states, a pixel or two off."""
    maps = []
    for k, size in enumerate(SIZES):
        angle, zoom = (k * 0.7, RNG.uniform(0.9, 1.1)) if turned else (0, 1)
        linear = np.eye(3)
        linear[:2, :2] = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear[:2, 0] *= -1 if turned and k == 1 else 1
        middle = np.array([150, 140]) if k == 2 and not turned else np.divide(size, 2)
        maps.append(shifting(RNG.uniform(-8, 8, 2) + np.array([24, 28])) @ linear @ shifting(-middle))
    stated = shifting(RNG.uniform(-2, 2, (len(maps), 2))) @ maps
    maps[REFERENCE] = stated[REFERENCE] = np.eye(3)
    return np.array(maps), stated


def shot(matrix, size, seed):
    places = 2 * (project(matrix, pixel_positions(size)) + CORNER) + 0.5
    return noisy(ndimage.map_coordinates(BLURRED, places.T, mode="reflect").reshape(size), 1, seed).astype("f")


def write_geotiff(path, pixels, matrix, epsg=32633):
    (a, b, x), (c, d, y), _ = [[0, 10, 5e5], [-10, 0, 4e6], [0, 0, 1]] @ matrix @ shifting(np.full(2, -0.5))
    if a == d == 0:
        tags = [(33550, "d", 3, (b, -c, 0)), (33922, "d", 6, (0, 0, 0, x, y, 0))]
    else:
        tags = [(34264, "d", 16, (b, a, 0, x, d, c, 0, y, 0, 0, 0, 0, 0, 0, 0, 1))]
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, epsg)
    tifffile.imwrite(path.with_suffix(".tif"), pixels, extratags=[*tags, (34735, "H", len(keys), keys)])


def write_fits(path, pixels, matrix):
    sky = WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval = ["RA---TAN", "DEC--TAN"], [80, 30]
    sky.wcs.crpix, sky.wcs.cd = np.linalg.inv(matrix)[1::-1, 2] + 1, 1e-3 * matrix[1::-1, 1::-1]
    fits.writeto(path.with_suffix(".fits"), pixels, sky.to_header())


def written(folder, write, turned):
    maps, stated = layout(turned)
    for k, size in enumerate(SIZES):
        write(folder / str(k), shot(maps[k], size, k), stated[k])
    return maps


@pytest.mark.parametrize("write", [write_geotiff, write_fits])
@pytest.mark.parametrize("turned", [False, True])
def test_they_are_merged_on_the_references_grid(tmp_path, write, turned):
    maps = written(tmp_path, write, turned)
    result = fastsr.super_resolve(tmp_path, psf=0.8)
    assert (result.reference, result.dropped, result.model) == (REFERENCE, {}, "placed")
    points = np.array([[10, 10], [40, 45]])
    assert np.abs(project(result.motion @ np.linalg.inv(maps), points) - points).max() < 0.1
    enlarged = bicubic(shot(np.eye(3), SIZES[REFERENCE], REFERENCE), TRUTH.shape)
    assert psnr(result.image, TRUTH) > psnr(enlarged, TRUTH) + 8
    assert psnr(fastsr.super_resolve(tmp_path, motion=result.motion, psf=0.8).image, result.image) > 50
    assert np.allclose(fastsr.register(tmp_path), result.motion)


def test_the_named_reference_decides_the_extent_and_a_frame_from_elsewhere_is_dropped(tmp_path, capsys):
    written(tmp_path, write_geotiff, False)
    write_geotiff(tmp_path / "9", SCENE[:50, :50].astype("f"), shifting(np.array([900, 0])))
    assert cli.run(["image", str(tmp_path), "-o", str(tmp_path / "out.npy"), "--reference", "3", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["shape"], [frame["name"] for frame in facts["dropped"]]) == ([128, 96], ["9.tif"])


def test_frames_that_lie_close_are_merged_as_any_burst(tmp_path):
    for k in range(3):
        write_geotiff(tmp_path / str(k), shot(shifting(np.array([k / 3, k])), (48, 48), k), shifting(np.array([0, k])))
    assert fastsr.super_resolve(tmp_path).model != "placed"


def test_another_projection_is_refused_with_the_command_that_mends_it(tmp_path):
    for name, epsg in (("a b", 32632), ("b", 32633)):
        write_geotiff(tmp_path / name, SCENE[:40, :40], np.eye(3), epsg)
    with pytest.raises(fastsr.InputError, match=r"gdalwarp -t_srs EPSG:32633 -r cubic 'a b.tif'"):
        fastsr.super_resolve(tmp_path)
