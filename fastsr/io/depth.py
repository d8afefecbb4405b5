"""Fitting values into a format's integers."""

import numpy as np

WIDENING = 257  # from the white of 8 bits to that of 16

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_ROWS_AT_ONCE = 256


def display_range(image: np.ndarray, levels: tuple[float, float] | None = None) -> tuple[float, float]:
    """The values to show as black and white: the stated levels, a usual range that the image fills, or its own."""
    if levels:
        return levels
    if image.dtype == np.uint8:
        return 0, 255
    values = image[np.isfinite(image)] if image.dtype.kind == "f" else image
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    for white in _USUAL_WHITES:
        fills_it = high - low >= white / 4 or (high == low and high <= white)
        if fills_it and low >= -white / 2 and high <= 1.5 * white:
            # Sharpening overshoots a little, in a few places.
            outside = np.count_nonzero((values < -0.02 * white) | (values > 1.02 * white))
            if outside <= 0.01 * values.size:
                return 0, white
    return (low, high) if high > low else (low - 1, low + 1)


def to_depth(image: np.ndarray, dtype: np.dtype, black: float, white: float) -> np.ndarray:
    """Map black..white onto the whole range of an unsigned dtype."""
    top = np.iinfo(dtype).max
    if image.dtype == dtype and (black, white) == (0, top):
        return image
    result = np.empty(image.shape, dtype)
    for start in range(0, len(image), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scaled = (image[rows].astype(np.result_type(image.dtype, np.float32)) - black) * (top / (white - black))
        result[rows] = np.rint(np.minimum(np.fmax(scaled, 0), top))  # NaN is black
    return result


def widened(image: np.ndarray) -> np.ndarray:
    """Values in the units of 8 bits, as 16 bits that look the same."""
    return to_depth(image, np.dtype(np.uint16), 0, 255)


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """(H, W, C) floats, which are overwritten, as the nearest values of `dtype`."""
    if dtype.kind != "f":
        bounds, exact = np.iinfo(dtype), values.dtype.type
        high = exact(bounds.max)
        np.rint(values, out=values)
        values.clip(exact(bounds.min), high if int(high) == bounds.max else np.nextafter(high, exact(0)), out=values)
    elif dtype.itemsize < values.itemsize:
        values.clip(np.finfo(dtype).min, np.finfo(dtype).max, out=values)
    pixels = np.empty(values.shape, dtype)
    for channel in range(values.shape[2]):  # several times quicker than interleaving in one call
        pixels[..., channel] = values[..., channel]
    return pixels
