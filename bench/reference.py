"""The imaging model and every method in plain SciPy: slow, literal, and sharing no code with fastsr.

Tests check the kernels against it, and benchmarks time them against it. Images are grey and float64.
`weights` is each sample's inverse variance, and 0 where a sample is missing.
"""

import numpy as np
from scipy import ndimage, signal, sparse
from scipy.interpolate import BSpline
from scipy.sparse import linalg
from scipy.special import expit

# The operator


class Resampling:
    """Reads an image at (rows, cols, 2) positions through a spline. Beyond its edge, the image repeats the edge."""

    def __init__(self, positions, shape, order):
        self.shape, self.order, self.out_shape = tuple(shape), order, positions.shape[:2]
        positions = positions.reshape(-1, 2, 1).clip(0, np.array(shape)[:, None] - 1)
        taps = np.floor(positions - (order - 1) / 2).astype(int) + np.arange(order + 1)
        spline = BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2)
        amounts, taps = spline(positions - taps), taps.clip(0, np.array(shape)[:, None] - 1)
        values = amounts[:, 0, :, None] * amounts[:, 1, None, :]
        columns = taps[:, 0, :, None] * shape[1] + taps[:, 1, None, :]
        starts = np.arange(len(values) + 1) * (order + 1) ** 2
        self.matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), np.prod(shape)))

    def forward(self, image):
        return (self.matrix @ self._coefficients(image).ravel()).reshape(self.out_shape)

    def adjoint(self, values):
        return self._coefficients((self.matrix.T @ values.ravel()).reshape(self.shape))

    def _coefficients(self, image):
        """A symmetric filter, so it is its own transpose."""
        return ndimage.spline_filter(image, self.order, mode="reflect") if self.order > 1 else image


class Model:
    """Warp the image to each frame's view, blur it, and read it at the centres of the frame's pixels.

    `scale` and `motion` are as in `fastsr.ImagingModel`; `psf` is one kernel, or one per frame. The image reaches
    `margin` pixels beyond the reference's view. `order` is the spline's: 1 is quicker, and 3 is more exact.
    """

    def __init__(self, frame_shape, scale, motion, psf, margin=0, order=3):
        view = np.array([round(side) for side in np.multiply(frame_shape, scale)])
        self.shape, step = tuple(view + 2 * margin), view / frame_shape
        self.psfs = np.broadcast_to(psf, (len(motion), *np.shape(psf)[-2:]))
        size = np.array(self.psfs.shape[1:])
        pad = size // 2 + 4
        # The warped view starts `pad` cells before the frame's first pixel, so that a whole scale only decimates it.
        lag = (1 - size % 2) / 2  # SciPy centres an even kernel's convolution half a cell late
        frame_positions = (positions(view + 2 * pad) - pad - lag) / step
        self.warps = [
            Resampling((moved(frame_positions, each) + 0.5) * step - 0.5 + margin, self.shape, order)
            for each in np.asarray(motion, float)
        ]
        self.sensor = Resampling(positions(frame_shape) * step + pad, view + 2 * pad, order if any(step % 1) else 0)

    def forward(self, image):
        views = (warp.forward(np.asarray(image, float)) for warp in self.warps)
        blurred = (ndimage.convolve(view, psf, mode="constant") for view, psf in zip(views, self.psfs, strict=True))
        return np.array([self.sensor.forward(view) for view in blurred])

    def adjoint(self, frames):
        return sum(
            warp.adjoint(ndimage.correlate(self.sensor.adjoint(frame), psf, mode="constant"))
            for warp, psf, frame in zip(self.warps, self.psfs, np.asarray(frames, float), strict=True)
        )


def positions(shape):
    return np.moveaxis(np.indices(tuple(shape), float), 0, -1)


def moved(points, motion):
    """Where (rows, cols, 2) points of one frame lie in the reference, by a shift, a matrix or displacements."""
    if motion.ndim == 1:
        return points + motion
    if motion.ndim == 2:
        homogeneous = points @ motion[:, :2].T + motion[:, 2]
        return homogeneous[..., :2] / homogeneous[..., 2:]
    reading = Resampling(points, motion.shape[:2], order=3)
    return points + np.dstack([reading.forward(motion[..., axis]) for axis in (0, 1)])


def bilinear(frame, shape, margin=0):
    """The frame enlarged to an image of `shape`, which includes the margin."""
    step = (np.array(shape) - 2 * margin) / frame.shape
    return Resampling((positions(shape) - margin + 0.5) / step - 0.5, frame.shape, order=1).forward(frame)


def shift_and_add(model, frames, weights):
    """`fuse`, if the model's PSF is the drop."""
    return model.adjoint(weights * frames) / model.adjoint(weights)


# Priors: filters, and potentials of their output. A potential gives its value, and its slope over twice its argument.

DOWN, ACROSS = np.array([[-1.0], [1]]), np.array([[-1.0, 1]])
FIRST_DIFFERENCES = [DOWN, np.diag([-1.0, 1]), ACROSS, np.diag([1.0, -1])[:, ::-1]]
CURVE = np.array([1.0, -2, 1])
SECOND_DIFFERENCES = [CURVE[:, None], CURVE[None], np.diag(CURVE) / 2, np.diag(CURVE)[::-1] / 2]
LAPLACIAN = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]) / 4
GRADIENT = [np.array([[-1.0, 0], [1, 0]]), np.array([[-1.0, 1], [0, 0]])]


def quadratic(weight):
    return lambda d: (weight * d**2, np.full(d.shape, weight))


def huber(weight, threshold):
    return lambda d: (
        weight * np.where(np.abs(d) < threshold, d**2, 2 * threshold * np.abs(d) - threshold**2),
        weight * threshold / np.maximum(np.abs(d), threshold),
    )


def lorentzian(weight, tau):
    return lambda d: (weight * np.log1p(d**2 / tau**2), weight / (tau**2 + d**2))


def absolute(weight, softness):
    return lambda d: (weight * np.hypot(d, softness), weight / (2 * np.hypot(d, softness)))


def filtered(image, taps):
    return signal.correlate2d(image, taps, "valid")


def filtered_transposed(values, taps):
    return signal.convolve2d(values, taps, "full")


def gmrf_prior(weight):
    return [(taps, quadratic(weight)) for taps in (LAPLACIAN, DOWN / 32, ACROSS / 32)]


def hmrf_prior(weight, threshold):
    return [(taps, huber(weight, threshold)) for taps in SECOND_DIFFERENCES]


def lorentzian_prior(weight, tau, differences=FIRST_DIFFERENCES):
    return [(taps, lorentzian(weight, tau)) for taps in differences]


def btv_prior(weight, alpha, radius, softness):
    prior = []
    for down in range(radius + 1):
        for right in range(-radius if down else 1, radius + 1):
            taps = np.zeros((down + 1, abs(right) + 1))
            taps[0, 0], taps[-1, -1] = 1, -1
            amount = weight * alpha ** (down + abs(right))
            prior.append((taps if right >= 0 else taps[:, ::-1], absolute(amount, softness)))
    return prior


def penalty(image, prior):
    """A prior's value and gradient."""
    value, gradient = 0.0, np.zeros(image.shape)
    for taps, potential in prior:
        differences = filtered(image, taps)
        values, ratios = potential(differences)
        value += values.sum()
        gradient += filtered_transposed(2 * ratios * differences, taps)
    return value, gradient


SQUARED = quadratic(1.0)


def objective(image, model, frames, weights, prior, misfit=SQUARED):
    """The value and gradient of the frames' misfit plus the prior."""
    residuals = model.forward(image) - frames
    values, ratios = misfit(np.sqrt(weights) * residuals)
    value, gradient = penalty(image, prior)
    return values.sum() + value, model.adjoint(2 * ratios * weights * residuals) + gradient


# Solvers


def least_squares(image, model, frames, weights, terms, steps):
    """CG on the weighted squared misfit plus, for each (taps, penalty, target), penalty * (filtered - target)²."""

    def normal(flat):
        x = flat.reshape(image.shape)
        smoothing = sum(filtered_transposed(penalty * filtered(x, taps), taps) for taps, penalty, _ in terms)
        return (model.adjoint(weights * model.forward(x)) + smoothing).ravel()

    prior_rhs = sum(filtered_transposed(penalty * target, taps) for taps, penalty, target in terms)
    system = linalg.LinearOperator((image.size, image.size), normal, dtype=float)
    rhs = model.adjoint(weights * frames) + prior_rhs
    return linalg.cg(system, rhs.ravel(), image.ravel(), rtol=1e-12, maxiter=steps)[0].reshape(image.shape)


def reweighted(image, model, frames, weights, prior, rounds, steps, misfit=SQUARED):
    """`gmrf`, `hmrf` and `btv`: iteratively reweighted least squares."""
    for _ in range(rounds):
        ratios = misfit(np.sqrt(weights) * (model.forward(image) - frames))[1]
        terms = [(taps, potential(filtered(image, taps))[1], 0) for taps, potential in prior]
        image = least_squares(image, model, frames, weights * ratios, terms, steps)
    return image


def total_variation(model, frames, noise, rounds=4, steps=7):
    """A plain stand-in for the default method, with about as many steps: least squares with a total variation prior."""
    weights = np.ones(np.shape(frames))
    image = model.adjoint(frames) / np.maximum(model.adjoint(weights), 1e-3)
    for _ in range(rounds):
        slopes = np.hypot(*(filtered(image, taps) for taps in GRADIENT))
        penalty = absolute(0.3 * noise, noise)(slopes)[1]
        image = least_squares(image, model, frames, weights, [(taps, penalty, 0) for taps in GRADIENT], steps)
    return image


def half_widths(image, bin_width=1.0):
    """Each edge image's Lorentzian parameter, from the peak of its histogram (Eq. 6 of the Lorentzian paper)."""
    bins = [np.rint(filtered(image, taps) / bin_width) for taps in FIRST_DIFFERENCES]
    return np.array([bin_width * each.size / (np.pi * np.unique(each, return_counts=True)[1].max()) for each in bins])


def graduated(image, model, frames, weights, weight, taus, step, tolerance, steps, differences=FIRST_DIFFERENCES):
    """`mdl`, by Table 1; with one tau and one difference, `lbmap`. A stage ends when it settles, or after `steps`."""
    for tau in taus:
        for _ in range(steps):
            change = step * objective(image, model, frames, weights, lorentzian_prior(weight, tau, differences))[1]
            image = image - change
            if np.sqrt(np.mean(change**2)) < tolerance:
                break
    return image


def relative_sharpness(frames, shifts, window, floor):
    """Each frame's mean slope over a window, relative to all frames' at the same scene point."""
    slopes = [np.hypot(*(filtered(frame, taps) for taps in GRADIENT)) for frame in np.asarray(frames, float)]
    local = [ndimage.uniform_filter(np.pad(slope, (0, 1), "edge"), window) for slope in slopes]
    mean = np.mean([ndimage.shift(own, shift, mode="nearest") for own, shift in zip(local, shifts, strict=True)], 0)
    seen = [ndimage.shift(mean, -shift, mode="nearest") for shift in shifts]
    return (np.array(local) + floor) / (np.array(seen) + floor)


def expected_mask(residuals, sharpness, data_weight, gamma, beta, span=1.0):
    """Eq. 14 of the motion-blur paper, for outliers that are uniform over `span`."""
    return expit(gamma * beta - np.log(2 / (data_weight * span)) - data_weight * np.abs(residuals) - gamma / sharpness)


def hard_mask(residuals, sharpness, data_weight, gamma, beta):
    """Eq. 27."""
    return (data_weight * np.abs(residuals) + gamma / sharpness < gamma * beta).astype(float)


def shrunk(gradients, delta):
    """Eq. 21, on gradients stacked along the first axis."""
    return gradients * (np.linalg.norm(gradients, axis=0) > delta)


def em(image, model, frames, weights, mask_of, mu_delta, deltas, softness, reweightings, steps, mask=1.0):
    """`em` with fixed kernels and motion. `mask_of(residuals)` is the E step, and `mu_delta` is eta over lambda.

    The first round takes the `mask` given, since the start is too poor to judge the samples by.
    """
    for stage, delta in enumerate(deltas):
        if stage:
            mask = mask_of(np.sqrt(weights) * (model.forward(image) - frames))
        edges = shrunk(np.array([filtered(image, taps) for taps in GRADIENT]), delta)
        for _ in range(reweightings):
            precisions = weights * mask**2
            data = precisions / np.sqrt(precisions * (model.forward(image) - frames) ** 2 + softness**2)
            rest = np.array([filtered(image, taps) for taps in GRADIENT]) - edges
            penalty = mu_delta / delta / np.sqrt((rest**2).sum(0) + softness**2)
            terms = [(taps, penalty, target) for taps, target in zip(GRADIENT, edges, strict=True)]
            image = least_squares(image, model, frames, data, terms, steps)
    return image
