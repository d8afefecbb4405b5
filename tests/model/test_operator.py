import pickle
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.sparse.linalg import lsqr

import fastsr
from bench import reference
from fastsr.model.blur import Blur
from fastsr.model.geometry import Grid
from fastsr.model.operator import Operator
from fastsr.scene import checks

MOTIONS = ("shift", "affine", "homography", "flow")
PSFS = ("point", "gaussian", "separable", "arbitrary", "per frame")


@pytest.fixture(scope="module")
def photograph():
    return np.asarray(Image.open(files("fastsr") / "samples/astronaut.png").convert("L"), float)[30:, 30:]


def about_the_middle(shape, degrees=0.0, zoom=1.0, shift=(0, 0), tilt=(0, 0)):
    cos, sin = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    centre = np.array([[1, 0, (shape[0] - 1) / 2], [0, 1, (shape[1] - 1) / 2], [0, 0, 1]])
    return centre @ np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]], [*tilt, 1]]) @ np.linalg.inv(centre)


def random_motion(rng, kind, count, shape):
    shifts = rng.uniform(-4, 4, (count, 2))
    if kind == "shift":
        return shifts
    if kind == "flow":
        return shifts[:, None, None] + rng.normal(0, 1, (count, *shape, 2))
    tilts = rng.uniform(-0.2, 0.2, (count, 2)) / shape * (kind == "homography")
    rolls, zooms = rng.normal(0, 20, count), rng.uniform(0.8, 1.25, count)
    return np.array([about_the_middle(shape, *each) for each in zip(rolls, zooms, shifts, tilts, strict=True)])


def random_psf(rng, kind, count):
    rows, cols = rng.integers(1, 9, 2)
    return {
        "point": 0.0,
        "gaussian": rng.uniform(0.2, 2.5),
        "separable": np.outer(rng.uniform(0.1, 1, rows), rng.uniform(0.1, 1, cols)),
        "arbitrary": rng.uniform(0.01, 1, (rows, cols)),
        "per frame": rng.uniform(0.1, 1, (count, rows, rows)) ** 4,
    }[kind]


@st.composite
def set_ups(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape, count = draw(st.tuples(st.integers(2, 40), st.integers(2, 40))), draw(st.integers(1, 5))
    scale = draw(st.integers(1, 8) | st.floats(1, 8) | st.tuples(st.floats(1, 8), st.floats(1, 8)))
    motion = random_motion(rng, draw(st.sampled_from(MOTIONS)), count, shape)
    return rng, shape, {"scale": scale, "motion": motion, "psf": random_psf(rng, draw(st.sampled_from(PSFS)), count)}


def dot_test_error(model, image, frames):
    forward, adjoint = model.forward(image).astype(float), model.adjoint(frames).astype(float)
    return abs(np.vdot(forward, frames) - np.vdot(image, adjoint)) / (np.linalg.norm(forward) * np.linalg.norm(frames))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(set_ups())
def test_adjoint_is_the_transpose(set_up):
    rng, shape, keywords = set_up
    model = fastsr.ImagingModel(shape, **keywords)
    image = rng.normal(size=model.image_shape)
    predicted = model.forward(image)
    # Frames that resemble the prediction make the product large, so that the error is relative to it.
    assert dot_test_error(model, image, predicted + rng.normal(0, predicted.std(), predicted.shape)) < 1e-5


@settings(max_examples=40, deadline=None, derandomize=True)
@given(set_ups())
def test_a_flat_image_gives_flat_frames(set_up):
    _, shape, keywords = set_up
    model = fastsr.ImagingModel(shape, **keywords)
    np.testing.assert_allclose(model.forward(np.ones(model.image_shape)), 1, atol=2e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(set_ups())
def test_folded_frames_equal_sampling_then_spreading(set_up):
    rng, shape, keywords = set_up
    motion = checks.known_motion(keywords["motion"], None, shape)
    psfs = checks.psfs(keywords["psf"], len(motion.maps))
    grid = Grid.over((0, 0, *shape), checks.scale(keywords["scale"])).padded(Blur.steady(psfs).margin)
    operator = Operator(motion, shape, grid, Blur.steady(psfs))
    images, weights = rng.random((2, *grid.shape), np.float32), rng.random((len(psfs), *shape), np.float32)
    expected = operator.adjoint(operator.forward(images), weights)
    normal, side = operator.normal_equations(operator.forward(images), weights)
    for found in (normal(images), side):
        np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("kind", MOTIONS)
@pytest.mark.parametrize("order", [1, 3])
def test_the_reference_has_its_own_transpose(kind, order):
    rng = np.random.default_rng(0)
    model = reference.Model((9, 12), 2.5, random_motion(rng, kind, 2, (9, 12)), rng.random((4, 3)), order=order)
    assert dot_test_error(model, rng.normal(size=model.shape), rng.normal(size=(2, 9, 12))) < 1e-12


def gaussian(sigma, size=None):
    size = size or 2 * int(4 * sigma + 0.5) + 1
    line = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    return np.outer(line, line) / line.sum() ** 2


def streak(degrees):
    """A comet: bright at one end, so that a flipped kernel is a different one."""
    kernel, along = np.zeros((9, 9)), np.linspace(-3, 3, 25)
    at = np.rint(4 + np.outer([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))], along)).astype(int)
    np.add.at(kernel, tuple(at), along + 3.5)
    kernel = ndimage.gaussian_filter(kernel, 0.6)
    return kernel / kernel.sum()


SHAPE = (48, 56)
SHIFTS = np.array([[0, 0], [0.3, -1.2], [-2.25, 0.6]])
RIPPLE = 0.5 * np.sin(reference.positions(SHAPE)[..., ::-1] / 9)
LITERAL_CASES = {
    "gaussian": (2, SHIFTS, gaussian(1.0)),
    "odd scale": (3, SHIFTS, gaussian(1.4)),
    "real scale": (2.37, SHIFTS, gaussian(1.2)),
    "unequal scales": ((1.5, 3), SHIFTS, gaussian(1.2)),
    "scale 1": (1, SHIFTS, gaussian(0.9)),
    "even": (2, SHIFTS, gaussian(1.0, 6)),
    "pixel area": (2, SHIFTS, np.full((2, 2), 1 / 4)),
    "even one way": (2, SHIFTS, np.full((3, 4), 1 / 12)),
    "lopsided": (2, SHIFTS, streak(30)),
    "lopsided and separable": (2, SHIFTS, np.outer([1, 2, 5], [4, 2, 1, 1]) / 64),
    "narrow": (2, SHIFTS, gaussian(0.5)),
    "per frame": (2, SHIFTS, np.array([streak(0), streak(100), gaussian(1.0)])),
    "2% zoom": (3, [about_the_middle(SHAPE, 1, zoom) for zoom in (0.98, 1.02)], gaussian(1.4)),
    "large roll": (2, [about_the_middle(SHAPE, degrees) for degrees in (10, 45, 90, 180)], gaussian(1.0)),
    "lopsided, large roll": (2, [about_the_middle(SHAPE, degrees) for degrees in (1, 3, 10, 45, 180)], streak(30)),
    "perspective": (2, [about_the_middle(SHAPE, 1, 1, (0.4, 0), (4e-4, -3e-4))], gaussian(1.0)),
    "flow": (2, SHIFTS[:, None, None] + RIPPLE, gaussian(1.0)),
}


def worst_frame_error(photograph, scale, motion, psf, order=3):
    model = fastsr.ImagingModel(SHAPE, scale=scale, motion=motion, psf=psf)
    image = photograph[: model.image_shape[0], : model.image_shape[1]]
    error = model.forward(image) - reference.Model(SHAPE, scale, motion, psf, order=order).forward(image)
    return np.sqrt(np.mean(error**2, (1, 2))).max()


@pytest.mark.parametrize("case", LITERAL_CASES)
def test_each_frame_is_within_half_a_grey_level_of_the_literal_model(photograph, case):
    assert worst_frame_error(photograph, *LITERAL_CASES[case]) < 0.5


@pytest.mark.parametrize("psf", [gaussian(0.4), np.ones((1, 1))])
def test_with_next_to_no_blur_only_the_choice_of_spline_tells_the_models_apart(photograph, psf):
    assert worst_frame_error(photograph, 2, SHIFTS, psf, order=2) < 0.1
    assert worst_frame_error(photograph, 2, SHIFTS, psf, order=3) < 1.5


def centroid(image):
    return np.array(ndimage.center_of_mass(image))


@pytest.mark.parametrize("scale", [1, 2, 3, 2.5])
@pytest.mark.parametrize("size", [11, 12])
def test_a_point_appears_where_the_coordinates_say(scale, size):
    shift = np.array([1.25, -2.5])
    model = fastsr.ImagingModel((20, 20), scale=scale, motion=[shift], psf=gaussian(0.7 * scale, size + 6))
    image, at = np.zeros(model.image_shape), np.array(model.image_shape) // 2
    image[tuple(at)] = 1
    np.testing.assert_allclose(centroid(model.forward(image)[0]), (at + 0.5) / scale - 0.5 - shift, atol=0.01)


def test_the_psf_is_the_image_of_a_point():
    image = np.zeros((15, 15))
    image[7, 7] = 1
    frame = fastsr.ImagingModel((15, 15), scale=1, motion=[[0, 0]], psf=streak(30)).forward(image)[0]
    np.testing.assert_allclose(frame[3:-3, 3:-3], streak(30), atol=1e-3)


def test_beyond_its_edge_the_image_repeats_the_edge():
    image = np.random.default_rng(0).random((20, 24))
    shifts = [[-3, 2], [40, 0], [0, -40]]
    frames = fastsr.ImagingModel((10, 12), scale=2, motion=shifts, psf=1.0).forward(image)
    wide = fastsr.ImagingModel((110, 112), scale=2, motion=shifts, psf=1.0).forward(np.pad(image, 100, "edge"))
    np.testing.assert_allclose(frames, wide[:, 50:-50, 50:-50], atol=1e-4)


def test_scipy_solves_with_the_linear_operator(photograph):
    model = fastsr.ImagingModel((16, 20), scale=2, motion=np.indices((2, 2)).reshape(2, 4).T / 2 - 0.25, psf=0.5)
    image, operator = photograph[:32, :40], model.aslinearoperator()
    assert operator.shape == (4 * 16 * 20, 32 * 40)
    solved = lsqr(operator, model.forward(image).ravel(), iter_lim=200)[0]
    np.testing.assert_allclose(solved.reshape(32, 40), image, atol=0.5)


@pytest.mark.parametrize("kind", MOTIONS)
def test_a_pickled_model_is_the_same_model(kind):
    rng = np.random.default_rng(0)
    model = fastsr.ImagingModel((9, 12), motion=random_motion(rng, kind, 3, (9, 12)), psf=streak(30))
    image, frames = rng.random(model.image_shape), rng.random((3, 9, 12))
    expected = model.forward(image), model.adjoint(frames)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.forward(image), expected[0])
    np.testing.assert_array_equal(copy.adjoint(frames), expected[1])


def test_a_wrong_shape_is_refused():
    model = fastsr.ImagingModel((9, 12), motion=[[0, 0]], psf=1)
    with pytest.raises(fastsr.InputError, match=r"takes \(18, 24\)"):
        model.forward(np.zeros((9, 12)))
    with pytest.raises(fastsr.InputError, match=r"takes \(1, 9, 12\)"):
        model.adjoint(np.zeros((9, 12)))


def test_frames_that_hardly_turn_share_a_sharpening_blur():
    taps = np.array([-0.1, -0.1, 0.35, 0.7, 0.35, -0.1, -0.1])
    motion = checks.known_motion([about_the_middle((20, 20), degrees, 1.01) for degrees in (-1, 0, 1)], None, (20, 20))
    assert (
        len(
            Operator(
                motion, (20, 20), Grid.over((0, 0, 20, 20), (2, 2)), Blur.steady([np.outer(taps, taps)] * 3)
            ).groups
        )
        == 1
    )


def test_the_model_takes_channels_and_a_psf_for_each_frame():
    rng = np.random.default_rng(0)
    motion, psfs, image = rng.uniform(-1, 1, (3, 2)), rng.uniform(size=(3, 5, 5)), rng.uniform(size=(24, 20, 2))
    model = fastsr.ImagingModel((12, 10, 2), motion=motion, psf=psfs)
    frames, other = model.forward(image), rng.uniform(size=(3, 12, 10, 2))
    for k in range(3):
        own = fastsr.ImagingModel((12, 10), motion=motion[[k]], psf=psfs[k])
        assert frames[k, ..., 1] == pytest.approx(own.forward(image[..., 1])[0], abs=1e-5)
        assert frames[k] == pytest.approx(own.forward(image)[0], abs=1e-5)
    assert np.vdot(frames, other) == pytest.approx(
        image.ravel() @ model.aslinearoperator().rmatvec(other.ravel()), 1e-5
    )
