"""Bursts with a known truth. Warped and blurred by SciPy, so that they share no approximation with the solver."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from fastsr.errors import InputError
from fastsr.estimate.optics.camera import camera_taps
from fastsr.model.srgb import to_linear, to_srgb
from fastsr.scene import checks

_RIPPLE_SIZE = 12  # low-res pixels over which turbulence is correlated


@dataclass(frozen=True)
class Simulation:
    """A burst and all that is true of it, each in the form that `super_resolve` takes or returns."""

    frames: np.ndarray
    """`(N, h, w)` or `(N, h, w, C)`, in the image's dtype."""
    truth: np.ndarray
    """The part of the image that the reference sees: what `super_resolve` should return."""
    motion: np.ndarray
    """`(N, 2)` shifts, `(N, 3, 3)` matrices or `(N, h, w, 2)` displacements: the simplest that is exact."""
    psf: np.ndarray
    """Optics and pixel area, on the high-res grid."""
    kernels: np.ndarray
    """Each frame's shake, `(N, k, k)` on the high-res grid."""
    gains: np.ndarray
    """Each frame's exposure relative to the reference's."""
    reference: int


def simulate(
    image: ArrayLike,
    scale: float | tuple[float, float] = 2,
    frames: int = 16,
    *,
    shift: float = 2.0,
    roll: float = 0.0,
    zoom: float = 0.0,
    tilt: float = 0.0,
    turbulence: float = 0.0,
    motion: ArrayLike | None = None,
    optics: float = 0.3,
    shake: float = 0.0,
    shaken: float = 1.0,
    flicker: float = 0.0,
    noise: float = 0.0,
    srgb: bool = False,
    cfa: str | None = None,
    margin: int = 0,
    seed: int = 0,
) -> Simulation:
    """Photograph `image`, `(H, W)` or `(H, W, C)`, `frames` times with a camera `scale` times coarser.

    Each frame is the image warped, shaken, blurred by the optics, averaged over each sensor pixel and made noisy.
    The middle frame is the reference. Lengths are in low-res pixels. Beyond its edge the image is mirrored.

    Args:
        shift: Largest shift along each axis.
        roll: Largest rotation, in degrees.
        zoom: Largest change of size; 0.02 is 2%.
        tilt: Largest perspective, as the distance by which the middle of an edge moves.
        turbulence: Root mean square of a smooth random displacement along each axis.
        motion: Each frame's motion, as `super_resolve` takes it. Replaces `frames` and the five above.
        optics: Sigma of the lens's Gaussian blur.
        shake: Length of the longest path of camera shake.
        shaken: Share of the frames that shake. The reference is the first of them.
        flicker: Largest change of exposure; 0.25 is 25%.
        noise: Standard deviation, in the image's units.
        srgb: The image is sRGB (floats from 0 to 1): blur it in linear light, as a camera does.
        cfa: `"RGGB"` or its kin: record an RGB image as Bayer mosaics.
        margin: Pixels on each side of the image that lie outside the reference's view.
        seed: The same seed gives the same burst.
    """
    image, scale, cfa = np.asarray(image), checks.scale(scale), None if cfa is None else checks.mosaic(cfa)
    amounts = {"shift": shift, "roll": roll, "zoom": zoom, "tilt": tilt, "turbulence": turbulence, "optics": optics}
    amounts |= {"shake": shake, "shaken": shaken, "flicker": flicker, "noise": noise, "margin": margin, "seed": seed}
    _validate(image, frames, cfa, amounts)
    size = np.floor((np.array(image.shape[:2]) - 2 * margin) / scale + 1e-9).astype(int)
    if size.min() < 1:
        raise InputError(f"image: {image.shape[:2]} leaves no pixel at this scale and margin; use a larger image")
    extent = np.array([round(length) for length in size * scale])
    corner, step = (image.shape[:2] - extent) // 2, extent / size

    rng = np.random.default_rng(seed)
    if motion is None:
        motion = _draw_motion(rng, frames, size, shift, roll, zoom, tilt, turbulence)
    motion = checks.motion_array(motion, None, size.tolist())
    count, reference = len(motion), len(motion) // 2
    kernels = _draw_shakes(rng, count, shake * step, shaken)
    gains = 1 + flicker * rng.uniform(-1, 1, count) * (np.arange(count) != reference)
    taps = [camera_taps(optics**2, ratio) for ratio in step]

    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1
    planes = np.moveaxis(np.atleast_3d(image), 2, 0).astype(float)
    planes = to_linear(planes / white) if srgb else planes
    splines = [ndimage.spline_filter(plane, mode="mirror") for plane in planes]
    pad = max(map(len, taps)) // 2 + kernels.shape[1] // 2 + 4
    grid = (np.moveaxis(np.indices(extent + 2 * pad), 0, -1) - pad + 0.5) / step - 0.5
    burst = np.empty((count, *size, len(planes)))
    for k in range(count):
        seen = np.moveaxis((_move(grid, motion[k]) + 0.5) * step - 0.5 + corner, -1, 0)
        for channel, spline in enumerate(splines):
            view = ndimage.map_coordinates(spline, seen, mode="mirror", prefilter=False)
            burst[k, ..., channel] = gains[k] * _sense(ndimage.convolve(view, kernels[k]), taps, step, size, pad)

    burst = to_srgb(burst) * white if srgb else burst
    burst = _mosaic(burst, cfa) if cfa else burst.reshape(count, *size, *image.shape[2:])
    burst = burst + rng.normal(0, noise, burst.shape)
    if image.dtype.kind in "iu":
        burst = np.clip(np.rint(burst), np.iinfo(image.dtype).min, white)
    truth = image[corner[0] :, corner[1] :][: extent[0], : extent[1]].copy()
    return Simulation(burst.astype(image.dtype), truth, motion, np.outer(*taps), kernels, gains, reference)


def _validate(image: np.ndarray, frames: int, cfa: str | None, amounts: dict[str, float]) -> None:
    if image.ndim not in (2, 3) or image.dtype.kind not in "iuf" or not image.size or not np.isfinite(image).all():
        raise InputError(f"image: got {image.dtype} {image.shape}; pass finite numbers of shape (H, W) or (H, W, C)")
    if not isinstance(frames, int | np.integer) or frames < 1:
        raise InputError(f"frames: got {frames!r}; pass how many to make, 1 or more")
    if cfa and image.shape[2:] != (3,):
        raise InputError(f"cfa: an image of shape {image.shape} makes no mosaic; pass an RGB image, or drop cfa")
    for name, amount in amounts.items():
        whole, most = name in ("margin", "seed"), 1 if name in ("zoom", "shaken", "flicker") else np.inf
        if not np.issubdtype(type(amount), np.integer if whole else np.number) or not 0 <= amount <= min(most, 1e300):
            raise InputError(f"{name}: got {amount!r}; pass a {'whole' if whole else 'finite'} number in [0, {most}]")


def _draw_motion(
    rng: np.random.Generator,
    count: int,
    size: np.ndarray,
    shift: float,
    roll: float,
    zoom: float,
    tilt: float,
    turbulence: float,
) -> np.ndarray:
    draws = rng.uniform(-1, 1, (count, 6))
    draws[count // 2] = 0
    if not (roll or zoom or tilt or turbulence):
        return shift * draws[:, :2]
    turn = (1 + zoom * draws[:, 2]) * np.exp(1j * np.radians(roll) * draws[:, 3])
    matrices = np.tile(np.eye(3), (count, 1, 1))
    matrices[:, :2, :2] = np.array([[turn.real, turn.imag], [-turn.imag, turn.real]]).T
    matrices[:, :2, 2] = shift * draws[:, :2]
    matrices[:, 2, :2] = tilt * draws[:, 4:] / (size / 2) ** 2
    centre = np.eye(3)
    centre[:2, 2] = (size - 1) / 2
    matrices = centre @ matrices @ np.linalg.inv(centre)
    if not turbulence:
        return matrices / matrices[:, 2:, 2:]
    ripple = ndimage.gaussian_filter(rng.normal(size=(count, *size, 2)), _RIPPLE_SIZE, mode="wrap", axes=(1, 2))
    ripple *= turbulence / ripple.std()
    ripple[count // 2] = 0
    pixels = np.moveaxis(np.indices(tuple(size)), 0, -1)
    return np.array([_move(pixels, matrix) for matrix in matrices]) - pixels + ripple


def _move(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Where `points`, `(..., 2)` in one frame, lie in the reference."""
    if motion.ndim == 1:
        return points + motion
    if motion.ndim == 2:
        moved = points @ motion[:, :2].T + motion[:, 2]
        return moved[..., :2] / moved[..., 2:]
    at = np.moveaxis(points, -1, 0)
    return points + np.dstack([ndimage.map_coordinates(motion[..., axis], at, mode="nearest") for axis in (0, 1)])


def _draw_shakes(rng: np.random.Generator, count: int, longest: np.ndarray, share: float) -> np.ndarray:
    """Footprints of gently curving paths, each with its centre of mass in the middle."""
    steps = 128
    lengths = rng.uniform(0.5, 1, count)
    turn_to_shake = rng.permutation(count)
    turn_to_shake = (turn_to_shake - turn_to_shake[count // 2]) % count
    lengths[turn_to_shake >= share * count] = 0
    heading = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, 0.14, (count, steps)).cumsum(1)
    trail = np.exp(1j * heading).cumsum(1) * lengths[:, None] / steps
    trail -= trail.mean(1, keepdims=True)
    paths = np.array([trail.real * longest[0], trail.imag * longest[1]])
    reach = np.ceil(np.abs(paths).max())
    tents = np.clip(1 - np.abs(paths[..., None] - np.arange(-reach, reach + 1)), 0, 1)
    return np.einsum("ksi,ksj->kij", *tents) / steps


def _sense(view: np.ndarray, taps: list[np.ndarray], step: np.ndarray, size: np.ndarray, pad: int) -> np.ndarray:
    """Blur a padded high-res view, and read it at the centres of the low-res pixels."""
    for axis in (0, 1):
        view = ndimage.correlate1d(view, taps[axis], axis)
    lag = [(1 - len(line) % 2) / 2 for line in taps]  # SciPy centres an even filter half a pixel early
    return ndimage.affine_transform(view, step, pad + (step - 1) / 2 + lag, tuple(size), mode="mirror")


def _mosaic(burst: np.ndarray, cfa: str) -> np.ndarray:
    rows, cols = np.indices(burst.shape[1:3])
    channels = np.reshape(["RGB".index(letter) for letter in cfa], (2, 2))
    return burst[:, rows, cols, channels[rows % 2, cols % 2]]
