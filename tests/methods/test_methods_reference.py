"""Each method on a small problem, against the same objective solved in plain SciPy over the literal operator."""

from dataclasses import replace
from functools import partial
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

import fastsr
from bench import reference
from fastsr.methods.fuse import bilinear
from fastsr.methods.lorentzian import EDGES
from fastsr.methods.problem import Problem
from fastsr.methods.sharpness import WINDOW, relative_sharpness
from fastsr.model.blur import Blur
from fastsr.model.convolution import gaussian_psf
from fastsr.model.enlargement import Enlargement
from fastsr.model.noise import Noise
from fastsr.model.photometry import Sensor
from fastsr.optim.data_term import DataTerm
from fastsr.optim.descent import GradientDescent
from fastsr.optim.priors.potentials import Prior
from fastsr.optim.weights import weigh_against_reference
from fastsr_kernels.priors import LORENTZIAN

SHAPE, NOISE, UNIT, PSF = (20, 24), 3.0, 200.0, gaussian_psf(1.0)
SHIFTS = np.array([[0.5, 0.1], [-0.3, 0.6], [0, 0], [0.2, -0.45], [-0.6, -0.3]])
MARGIN = Blur.steady([PSF]).margin


class Trial:
    """One burst, as the engine's problem and as the reference's, in which nothing is left to be estimated."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.model = reference.Model(SHAPE, 2, SHIFTS, PSF, MARGIN)
        photograph = np.asarray(Image.open(files("fastsr") / "samples/astronaut.png").convert("L"), float)
        clean = self.model.forward(photograph[40:, 90:][: self.model.shape[0], : self.model.shape[1]])
        self.frames, self.valid = rng.normal(clean, NOISE), np.ones(clean.shape)
        self.valid[0, 5:9, 6:12] = 0
        self.frames[3, 10:16, 10:16] += 40
        known = {"motion": SHIFTS, "psf": PSF, "noise": NOISE, "mask": self.valid > 0}
        scene = fastsr.super_resolve(self.frames, method="fuse", **known).scene
        self.scene = replace(scene, sensor=Sensor(unit=UNIT), noise=Noise(NOISE / UNIT))
        self.problem = Problem.prepare(self.scene, scene.request.grid.padded(MARGIN))
        self.given = self.model, self.frames, self.valid
        self.start = reference.bilinear(self.frames[2], self.model.shape, MARGIN)

    def solve(self, method):
        return UNIT * method.prepare(self.scene)[0].solve(self.problem).image[0].astype(float)

    def cost(self, image, *terms):
        return reference.objective(image, *self.given, *terms)[0]


@pytest.fixture(scope="module")
def trial():
    return Trial()


def distance(first, second):
    """Rms, in grey levels, over the reference's view."""
    return np.sqrt(np.mean((first - second)[MARGIN:-MARGIN, MARGIN:-MARGIN] ** 2))


CONVEX = {
    "gmrf": (fastsr.GMRF(weight=0.5, steps=300), reference.gmrf_prior(0.5), reference.SQUARED),
    "hmrf": (fastsr.HMRF(weight=0.2, threshold=5, rounds=15), reference.hmrf_prior(0.2, 5), reference.SQUARED),
    "btv": (
        fastsr.BTV(weight=0.05, alpha=0.5, softness=4, rounds=15),
        reference.btv_prior(0.05, 0.5, 2, 4),
        reference.absolute(1, 4),
    ),
}


@pytest.mark.parametrize("name", CONVEX)
def test_a_convex_method_finds_the_references_minimum(trial, name):
    method, prior, misfit = CONVEX[name]
    expected = reference.reweighted(trial.start, *trial.given, prior, 15, 15, misfit)
    assert distance(trial.solve(method), expected) < 0.3
    assert distance(trial.solve(replace(method, weight=1.5 * method.weight)), expected) > 0.5


@pytest.mark.parametrize("name", ["hmrf", "btv"])
def test_each_reweighting_lowers_the_cost(trial, name):
    method, *terms = CONVEX[name]
    costs = [trial.cost(trial.solve(replace(method, rounds=rounds)), *terms) for rounds in range(1, 6)]
    assert (np.diff(costs) < 0).all()


def test_the_lorentzian_methods_start_from_the_bilinear_reference(trial):
    assert distance(UNIT * bilinear(trial.problem.burst, trial.problem.grid)[0], trial.start) < 0.1


def test_mdl_takes_the_steps_of_table_1(trial):
    method = fastsr.MDL(weight=10, tau=10, start=20, decay=0.8, step=0.1, momentum=0, tolerance=0.1, steps=25)
    expected = reference.graduated(trial.start, *trial.given, 10, [20, 16, 12.8, 10.24, 10], 0.1, 0.1, 25)
    assert distance(trial.solve(method), expected) < 0.3
    assert distance(trial.solve(replace(method, start=10)), expected) > 0.5


@pytest.mark.parametrize(("index", "direction"), list(enumerate(["down", "diagonal", "across", "antidiagonal"])))
def test_lbmap_descends_one_direction(trial, index, direction):
    method = fastsr.LBMAP(weight=30, tau=10, direction=direction, step=0.1, tolerance=0, steps=30)
    expected = reference.graduated(
        trial.start, *trial.given, 30, [10], 0.1, 0, 30, [reference.FIRST_DIFFERENCES[index]]
    )
    assert distance(trial.solve(method), expected) < 0.3


@pytest.mark.parametrize("step", [0.1, 100, None])
def test_the_cost_falls_within_a_stage_whatever_step_is_asked_for(trial, step):
    problem = trial.problem
    descent = GradientDescent(DataTerm(problem.operator, problem.burst, problem.burst.weights), step, momentum=0)
    image = bilinear(problem.burst, problem.grid)
    prior, costs = Prior(EDGES, LORENTZIAN, 2 / UNIT, 5 / UNIT**2, np.ones(1, np.float32)), []
    for _ in range(15):
        costs.append(trial.cost(UNIT * image[0].astype(float), reference.lorentzian_prior(5, 2)))
        descent.run(image, prior, 1, 0)
    assert (np.diff(costs) < 0).all()


def test_the_papers_first_tau_is_twice_the_least_half_width(trial):
    widths = reference.half_widths(trial.start[MARGIN:-MARGIN, MARGIN:-MARGIN])
    assert fastsr.MDL.paper().prepare(trial.scene)[0].start == pytest.approx(2 * widths.min(), rel=0.1)


@pytest.mark.parametrize("method", [fastsr.MDL(), fastsr.MDL.paper()])
def test_tau_falls_through_several_stages(trial, method):
    changes = method.prepare(trial.scene)[0].solve(trial.problem).changes
    assert len(changes) > 5
    assert min(changes) > 0


def test_sharpness_is_the_references(trial):
    blurred = trial.frames.copy()
    blurred[1] = reference.ndimage.gaussian_filter(blurred[1], 1.5)
    burst = replace(trial.problem.burst, planes=np.float32(blurred)[None], weights=np.ones(blurred.shape, np.float32))
    sharpness = relative_sharpness(burst, trial.problem.grid, NOISE)
    expected = reference.relative_sharpness(blurred, SHIFTS, WINDOW, NOISE)
    np.testing.assert_allclose(sharpness[:, 5:-5, 5:-5], expected[:, 5:-5, 5:-5], atol=0.08)
    assert sharpness[1].mean() < 0.8 < 1 < sharpness[2].mean()
    flat = replace(burst, planes=np.ones_like(burst.planes))
    np.testing.assert_allclose(relative_sharpness(flat, trial.problem.grid, NOISE), 1, atol=1e-4)


@pytest.mark.parametrize("hard", [False, True])
def test_em_takes_the_papers_e_and_m_steps(trial, hard):
    masking = {"data_weight": 0.3, "gamma": 2, "beta": 3}
    method = fastsr.EM(**masking, hard=hard, span=255, eta=2, delta=60, decay=0.5, softness=4, rounds=2)
    method = replace(method, steps=60, refinements=0)
    burst, grid = trial.problem.burst, trial.problem.grid
    rule = reference.hard_mask if hard else partial(reference.expected_mask, span=255)
    mask_of = partial(rule, sharpness=relative_sharpness(burst, grid, NOISE / UNIT), **masking)
    scene, views = trial.problem.scene, Enlargement(burst, grid).views()
    first_mask = weigh_against_reference(burst, views, scene.noise, scene.blur, grid.scale)[1].inliers
    start = UNIT * DataTerm(trial.problem.operator, burst, first_mask).average()[0].astype(float)
    expected = reference.em(start, *trial.given, mask_of, 2 / 0.3, [60, 30], 4, 2, 80, first_mask)
    assert distance(trial.solve(method), expected) < 0.3
    for other in (replace(method, beta=100), replace(method, delta=20), replace(method, eta=3)):
        assert distance(trial.solve(other), expected) > 2 * distance(trial.solve(method), expected)


def test_fuse_is_shift_and_add(trial):
    line = np.convolve([0.5, 0.5], [1 / 8, 6 / 8, 1 / 8])
    model = reference.Model(SHAPE, 2, SHIFTS, np.outer(line, line), MARGIN)
    with np.errstate(invalid="ignore"):
        expected = reference.shift_and_add(model, trial.frames, trial.valid)
    assert distance(trial.solve(fastsr.Fuse()), expected) < 0.3
