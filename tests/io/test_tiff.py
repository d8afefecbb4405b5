import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from fastsr.io import Metadata, open_frames, open_sink, save_image

LAYOUTS = [
    {},
    {"byteorder": ">"},
    {"bigtiff": True, "metadata": None},
    {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
    {"tile": (16, 32)},
    {"tile": (16, 16), "compression": "zlib", "byteorder": ">"},
    {"ome": True},
    {"ome": True, "compression": "zlib"},
]


@pytest.mark.parametrize("count", [3, 4, 6])
@pytest.mark.parametrize("layout", [*LAYOUTS, {"imagej": True}, {"imagej": True, "truncate": True}], ids=str)
def test_grey_pages_are_frames(tmp_path, noise, load, layout, count):
    stack = noise(count, 37, 41, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", **layout)
    assert_array_equal(load(tmp_path / "a.tif"), stack[..., None], strict=True)
    assert_array_equal(open_frames(tmp_path).read(2, slice(15, 35), slice(30, 41))[..., 0], stack[2, 15:35, 30:])


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("planar", [False, True])
def test_colour_stacks(tmp_path, noise, load, layout, planar):
    stack = noise(3, 37, 41, 3, dtype=np.uint16)
    stored, config = (np.moveaxis(stack, 3, 1), "separate") if planar else (stack, "contig")
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=config, **layout)
    assert_array_equal(load(tmp_path / "a.tif", slice(1, 3)), stack[1:], strict=True)


def test_pages_appended_one_by_one(tmp_path, noise, load):
    stack = noise(3, 20, 30)
    for frame in stack:
        tifffile.imwrite(tmp_path / "tifffile.tif", frame, append=True)
    first, *rest = map(Image.fromarray, stack)
    first.save(tmp_path / "pillow.tif", save_all=True, append_images=rest)
    assert_array_equal(load(tmp_path)[..., 0], [*stack, *stack])


@pytest.mark.parametrize(
    "layout",
    [{"imagej": True}, {"ome": True}, {"ome": True, "tile": (16, 16)}, {"imagej": True, "compression": "zlib"}],
    ids=str,
)
def test_channels_of_a_hyperstack(tmp_path, noise, load, layout):
    stack = noise(3, 2, 20, 30, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "TCYX"}, **layout)
    assert_array_equal(load(tmp_path), np.moveaxis(stack, 1, 3))
    for k, frame in enumerate(stack):
        tifffile.imwrite(tmp_path / f"t{k}.tif", frame, metadata={"axes": "CYX"}, **layout)
    assert_array_equal(load(tmp_path / "t*.tif"), np.moveaxis(stack, 1, 3))


def test_a_composite_with_display_ranges_is_one_frame(tmp_path, noise, load):
    image = noise(2, 20, 30)
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, metadata={"mode": "composite", "Ranges": (0, 9, 0, 99)})
    assert_array_equal(load(tmp_path), [np.moveaxis(image, 0, 2)])


@pytest.mark.parametrize("shape", [(3, 20, 30, 1), (3, 1, 20, 30)])
def test_a_bare_array_is_read_as_that_array(tmp_path, noise, load, shape):
    stack = noise(*shape)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    assert_array_equal(load(tmp_path), stack.reshape(3, 20, 30, -1))


def test_a_dataset_over_several_ome_files_is_read_once(tmp_path, noise, load):
    stack = noise(2, 20, 30)
    planes = "".join(
        f'<TiffData FirstT="{k}" PlaneCount="1"><UUID FileName="{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        for k in (0, 1)
    )
    for k, frame in enumerate(stack):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="30" SizeY="20" SizeC="1" SizeZ="1" SizeT="2">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{k}.ome.tif", frame, description=description, metadata=None)
    assert_array_equal(load(tmp_path)[..., 0], stack)
    assert_array_equal(load(tmp_path / "1.ome.tif")[..., 0], stack[1:])


def test_time_and_depth_together_are_refused(tmp_path, noise, refuses):
    tifffile.imwrite(tmp_path / "a.tif", noise(2, 5, 20, 30), imagej=True, metadata={"axes": "TZYX"})
    with refuses("more than one stack"):
        open_frames(tmp_path)


def test_overviews_and_thumbnails_are_not_frames(tmp_path, noise, load):
    image = noise(64, 96)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(image, tile=(16, 16), metadata=None)
        tiff.write(image[::2, ::2], tile=(16, 16), subfiletype=1, metadata=None)
        tiff.write(noise(7, 7, 3), subfiletype=1, metadata=None)
    assert_array_equal(load(tmp_path)[..., 0], [image])


def test_jpeg_tiles_are_rgb(tmp_path, load):
    image = np.full((64, 96, 3), (200, 40, 90), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(32, 32), compression="jpeg")
    assert_allclose(load(tmp_path)[0], image.astype(int), atol=2)


def test_white_is_zero_and_imagej_tints(tmp_path, noise, load):
    image = noise(20, 30)
    tifffile.imwrite(tmp_path / "1.tif", 255 - image, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "2.tif", image, imagej=True, colormap=noise(3, 256, dtype=np.uint16))
    assert_array_equal(load(tmp_path)[..., 0], [image, image])


@pytest.mark.parametrize(
    "layout", [{}, {"compression": "zlib"}, {"imagej": True}, {"ome": True}, {"metadata": None}], ids=str
)
def test_a_stack_that_is_cut_short_is_refused(tmp_path, noise, refuses, layout):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(6, 40, 50), **layout)
    path.write_bytes(path.read_bytes()[:7000])
    with refuses("cannot be read"):
        open_frames(path)


def save_streamed(path, image, meta):
    with open_sink(path, image.shape, image.dtype, image.shape[:2], meta, "") as sink:
        sink.write(0, 0, image)


@pytest.mark.parametrize("save", [save_image, save_streamed])
@pytest.mark.parametrize(
    "calibration",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}},
        {"resolution": (40_000, 20_000), "resolutionunit": "centimeter"},
    ],
    ids=["imagej", "ome", "plain"],
)
def test_pixel_size_is_rescaled(tmp_path, noise, calibration, save):
    tifffile.imwrite(tmp_path / "in.tif", noise(20, 30), **calibration)
    meta = open_frames(tmp_path / "in.tif").meta
    assert meta.pixel_size == pytest.approx((0.5, 0.25))
    save(tmp_path / "out.tif", noise(40, 120), meta.rescaled((2, 4), (0, 0)))
    saved = open_frames(tmp_path / "out.tif").meta
    assert saved.pixel_size == pytest.approx((0.25, 0.0625))
    assert bool(saved.tiff_flavour) == bool(meta.tiff_flavour)


@pytest.mark.parametrize("save", [save_image, save_streamed])
@pytest.mark.parametrize("flavour", [None, "imagej", "ome"])
def test_exif_is_written_in_its_own_directories_and_read_back(tmp_path, noise, load, flavour, save):
    exif, image, path = Image.Exif(), noise(21, 31), tmp_path / "a.tif"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.LensModel: "Acme 50 mm"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48, 51, 29.5)}
    save(path, image, Metadata(exif=exif.tobytes(), pixel_size=(2, 2), tiff_flavour=flavour))
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages.first.tags["ExifTag"].value == {"LensModel": "Acme 50 mm"}
        assert tiff.pages.first.tags["GPSTag"].value == {"GPSLatitude": (48, 1, 51, 1, 59, 2)}
    assert open_frames(path).meta.exif == exif.tobytes()
    assert_array_equal(load(path)[0, ..., 0], image)


def on_the_map(path, row, col):
    """Where a pixel's centre lies, by the GeoTIFF standard."""
    with tifffile.TiffFile(path) as tiff:
        geo = tiff.geotiff_metadata
    assert geo["ProjectedCSTypeGeoKey"] == 32633 and geo["GTCitationGeoKey"] == "UTM 33N"
    raster = np.array([col, row]) + (0.5 if geo["GTRasterTypeGeoKey"] == 1 else 0)
    if "ModelTransformation" in geo:
        return (np.array(geo["ModelTransformation"]) @ [*raster, 0, 1])[:2]
    return geo["ModelTiepoint"][3:5] + (raster - geo["ModelTiepoint"][:2]) * geo["ModelPixelScale"][:2] * [1, -1]


@pytest.mark.parametrize("save", [save_image, save_streamed])
@pytest.mark.parametrize("raster_type", [1, 2])
@pytest.mark.parametrize(
    "placement",
    [
        [(33550, "d", 3, (30, 20, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))],
        [(34264, "d", 16, (30, 2, 0, 5e5, 3, -20, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1))],
    ],
    ids=["tiepoint", "matrix"],
)
def test_geotiff_stays_in_place(tmp_path, noise, placement, raster_type, save):
    keys = (1, 1, 0, 3, 1025, 0, 1, raster_type, 1026, 34737, 8, 0, 3072, 0, 1, 32633)
    tags = [*placement, (34735, "H", 16, keys), (34737, "s", 0, "UTM 33N|"), (42113, "s", 0, "-9999")]
    image = noise(20, 30, dtype=np.float32)
    image[3, 4] = -9999
    tifffile.imwrite(tmp_path / "in.tif", image, extratags=tags)
    frames = open_frames(tmp_path / "in.tif")
    assert_array_equal(frames.read(0).mask[..., 0], image == -9999)
    save(tmp_path / "out.tif", image, frames.meta.rescaled((2, 3), (5, 7)))
    high_res = (9 - 5 + 0.5) * 2 - 0.5, (11 - 7 + 0.5) * 3 - 0.5
    assert_allclose(
        on_the_map(tmp_path / "out.tif", *high_res), on_the_map(tmp_path / "in.tif", 9, 11), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("save", [save_image, save_streamed])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_gdals_bands_and_accented_names_survive(tmp_path, noise, save, encoding):
    kept = (
        '<Item name="SCALE" sample="0" role="scale">2.75e-05</Item><Item name="DESCRIPTION" role="description">é</Item>'
    )
    stale = '<Item name="STATISTICS_MEAN" sample="0">7</Item>'
    xml, citation = f"<GDALMetadata>{stale}{kept}</GDALMetadata>".encode(), " Réunion|".encode(encoding)
    tifffile.imwrite(tmp_path / "in.tif", noise(20, 30), extratags=[(42112, "s", 0, xml), (34737, "s", 0, citation)])
    save(tmp_path / "out.tif", noise(40, 60), open_frames(tmp_path).meta.rescaled((2, 2)))
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.pages.first.tags[42112].value == f"<GDALMetadata>{kept}</GDALMetadata>"
        assert tiff.pages.first.tags[34737].astuple()[3] == citation + b"\0"


@pytest.mark.parametrize("nodata", [0, np.nan])
def test_no_data_in_one_band_masks_that_band(tmp_path, noise, load, nodata):
    image = 1 + noise(20, 30, 3, dtype=np.float32)
    image[2:5, 7, 1] = nodata
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb", extratags=[(42113, "s", 0, str(nodata))])
    assert_array_equal(load(tmp_path).mask[0], ~(image >= 1))


@pytest.mark.parametrize("bands", [1, 3])
def test_nan_in_lerc(tmp_path, noise, load, bands):
    values, valid = noise(bands, 16, 32, dtype=np.float32), noise(bands, 16, 32) > 50
    tile = imagecodecs.lerc_encode(values.squeeze(), masks=valid.squeeze(), planar=True)
    layout = {"shape": (16, 32, 3), "photometric": "rgb"} if bands == 3 else {"shape": (16, 32)}
    tifffile.imwrite(tmp_path / "a.tif", iter([tile]), dtype="f4", tile=(16, 32), compression="lerc", **layout)
    assert_array_equal(load(tmp_path)[0], np.moveaxis(np.where(valid, values, np.nan), 0, 2))


def test_stage_positions_are_refused_but_single_pictures_are_frames(tmp_path, noise, load, refuses):
    stacks = noise(3, 5, 20, 30)
    for name, images, axes in (("a.ome.tif", stacks, "TYX"), ("b.ome.tif", stacks[0], "YX")):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            for image in images:
                tiff.write(image, metadata={"axes": axes})
    with refuses("3 stacks, such as stage positions"):
        open_frames(tmp_path / "a.ome.tif")
    assert_array_equal(load(tmp_path / "b.ome.tif")[..., 0], stacks[0])


@pytest.mark.parametrize(
    "layout", [{}, {"compression": "lzw"}, {"imagej": True}, {"ome": True}, {"metadata": None}], ids=str
)
def test_a_stack_that_ends_in_zeros_is_refused(tmp_path, noise, refuses, layout):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(6, 40, 50), **layout)
    path.write_bytes(path.read_bytes()[:7000].ljust(path.stat().st_size, b"\0"))
    with refuses("cannot be read"):
        open_frames(path)
