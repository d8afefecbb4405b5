"""What `fastsr image` can write beside the picture."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsr.errors import InputError
from fastsr.io import check_output, save_image
from fastsr.io.commit import as_path
from fastsr.io.picture_folder import check_folder, names_a_folder, write_folder
from fastsr.result import Result

EXTRAS = ("coverage", "uncertainty", "aligned")


def check_extras(
    paths: dict[str, str], output: str, shape: tuple[int, ...], inputs: Sequence[Path], overwrite: bool
) -> None:
    """`paths` are those of the extras that were asked for."""
    taken = [as_path(output).resolve()]
    for name, path in paths.items():
        place = as_path(path).resolve()
        if any(other.is_relative_to(place) or place.is_relative_to(other) for other in taken):
            raise InputError(f"{name}: {path} overlaps another output; give each a path of its own")
        taken.append(place)
        if name != "aligned":
            if check_output(path, shape[:2] if name == "coverage" else shape, "f4", inputs=inputs, overwrite=overwrite):
                raise InputError(f"{name}: {path} cannot hold real numbers; use .tif, .fits or .npy")
        elif names_a_folder(path):
            check_folder(as_path(path), inputs, overwrite, None, None)
        else:
            raise InputError(f"aligned: {path} names a file; give a folder, which gets a TIFF for each frame")


def write_extras(result: Result, paths: dict[str, str], overwrite: bool) -> None:
    """Each keeps its place on the ground or the sky."""
    meta = replace(result.metadata, levels=None, nodata=None, opacity=None, icc=None, colour=(), gdal=None)
    if "coverage" in paths:
        cards = tuple(card for card in meta.fits if card[0] != "BUNIT")
        save_image(paths["coverage"], result.coverage, replace(meta, fits=cards), overwrite)
    if "uncertainty" in paths:
        save_image(paths["uncertainty"], result.uncertainty, meta, overwrite)
    if "aligned" in paths:
        request = result.scene.request
        own = request.frames.metadata(result.reference).rescaled((1, 1), request.region[:2])
        own = replace(own, nodata=None if own.nodata is None else np.nan)
        pictures = ((frame, own) for frame in result.aligned())
        write_folder(as_path(paths["aligned"]), pictures, own.levels, "tif", overwrite)
