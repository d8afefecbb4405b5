"""Robust Gauss-Newton fits of each frame's homography, gain and offset to a template."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from fastsr.estimate.pyramid import Level
from fastsr.model.convolution import smooth
from fastsr.model.geometry import IDENTITY, NO_FLOW, Grid, Indices, project
from fastsr.threads import mapped, shares
from fastsr_kernels import align
from fastsr_kernels.align import PARAMETERS

_FREE = {  # which of a homography's first eight entries, the gain and the offset
    "given": np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 1], bool),
    "translation": np.array([0, 0, 1, 0, 0, 1, 0, 0, 1, 1], bool),
    "affine": np.array([1, 1, 1, 1, 1, 1, 0, 0, 1, 1], bool),
    "homography": np.ones(PARAMETERS, bool),
}
# How far each parameter may plausibly lie from rest. It decides only what the frames leave open.
_PLAUSIBLE = np.array([0.03, 0.03, 1, 0.03, 0.03, 1, 0.005, 0.005, 0.3, 1])
_EYE = np.eye(PARAMETERS)
_SETTLED = 0.12  # template pixels
_UNSPLINE = np.array([-1, 8, -1]) / 6  # undoes the blur of reading the template through a spline


@dataclass(frozen=True)
class Alignment:
    """`gains[k] * template(maps[k] @ p) + offsets[k]` predicts pixel p of frame k."""

    maps: ndarray
    gains: ndarray
    offsets: ndarray

    def __getitem__(self, frames: Indices) -> "Alignment":
        return Alignment(self.maps[frames], self.gains[frames], self.offsets[frames])

    def __setitem__(self, frames: Indices, other: "Alignment") -> None:
        self.maps[frames], self.gains[frames], self.offsets[frames] = other.maps, other.gains, other.offsets

    def anchored(self, reference: int) -> "Alignment":
        """Relative to the reference frame, where the template was something else."""
        maps, gains = np.linalg.inv(self.maps[reference]) @ self.maps, self.gains / self.gains[reference]
        return Alignment(maps / maps[:, 2:, 2:], gains, self.offsets - gains * self.offsets[reference])


def at_rest(maps: ndarray) -> Alignment:
    return Alignment(maps.copy(), np.ones(len(maps)), np.zeros(len(maps)))


@dataclass(frozen=True)
class Comparison:
    """Frames, and a picture of the reference view to hold them against."""

    level: Level
    template: ndarray  # (1, H, W); NaN where unknown
    to_template: ndarray  # from the reference view: a scaling and a shift
    border: float = 0.5
    flow: ndarray = field(default_factory=lambda: NO_FLOW)
    blame: float = 0.0  # the template's share of the residuals: half, if it is a frame like the others

    def __getitem__(self, frames: Indices) -> "Comparison":
        return replace(self, level=self.level[frames], flow=self.flow[frames] if self.flow.size else NO_FLOW)

    @property
    def block(self) -> int:
        """The side of the blocks that stand or fall together."""
        return 8 if min(self.level.shape) >= 48 else 4

    def maps(self, alignment: Alignment) -> ndarray:
        """From the level's pixels to the template's."""
        return (self.to_template @ alignment.maps @ self.level.to_frame).astype(np.float32)

    def arrays(self, alignment: Alignment) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray, float]:
        """The arguments that the kernels for alignment and flow begin with."""
        photometry = np.array([alignment.gains, alignment.offsets], np.float32).T.copy()
        return self.template, self.level.values, self.level.weights, self.maps(alignment), photometry, self.border

    def block_sums(self, alignment: Alignment, block: int) -> ndarray:
        """(N, blocks down, blocks across, sums); see the kernel for their meaning."""
        out = np.empty((len(alignment.maps), *(-(-size // block) for size in self.level.shape), align.SUMS), np.float32)
        align.block_sums(*self.arrays(alignment), self.flow, block, out)
        return out


def against_frame(level: Level, reference: int, view: Grid | None = None) -> Comparison:
    """Both sides are smoothed against aliasing."""
    frames = level.smoothed()
    own = slice(reference, reference + 1)
    weights = frames.weights[own]
    typical = np.vdot(weights, weights) / (weights.sum() + 1e-20)
    template = smooth(np.where(weights > 0.5 * typical, frames.values[own], np.float32(np.nan)), _UNSPLINE)
    to_template = np.linalg.inv(level.to_frame[reference])
    if view is not None:
        (top, left), _, _, (bottom, right) = project(to_template, view.corners).tolist()
        top, left, bottom, right = int(max(top - 4, 0)), int(max(left - 4, 0)), int(bottom + 6), int(right + 6)
        template[:, :top] = template[:, bottom:] = template[:, :, :left] = template[:, :, right:] = np.nan
    # Means beside a hole or the edge are one-sided, and so lie off their pixel.
    if level.weights.min() < 0.1:
        frames.weights[:] *= (frames.weights / (frames.weights.max((1, 2), keepdims=True) + 1e-20)).clip(0.05) ** 8
    frames.weights[:, 0] = frames.weights[:, -1] = frames.weights[:, :, 0] = frames.weights[:, :, -1] = 0
    return Comparison(frames, template, to_template, 1.5, blame=0.5)


class Fit:
    """The linearised problem around one alignment. Updates are small homographies of the view, scaled to -1..1."""

    def __init__(self, comparisons: Sequence[Comparison], alignment: Alignment, view: Grid) -> None:
        self.alignment, self.block = alignment, comparisons[0].block * comparisons[0].level.pixel
        (top, left), _, _, (bottom, right) = view.corners.tolist()
        row, column, self.radius = (top + bottom) / 2, (left + right) / 2, max(bottom - top, right - left) / 2
        self.to_unit = np.array([[1, 0, -row], [0, 1, -column], [0, 0, self.radius]]) / self.radius
        self.from_unit = np.array([[self.radius, 0, row], [0, self.radius, column], [0, 0, 1]])
        system = np.zeros((len(alignment.maps), PARAMETERS + 1, PARAMETERS + 1))
        scatter = np.zeros((len(system), 2))
        for each in comparisons:
            sums = each.block_sums(alignment, each.block).reshape(len(system), -1, align.SUMS)
            (down, _, above), (_, across, before), _ = each.to_template.tolist()
            axes = np.array([[1 / down, -above / down - row], [1 / across, -before / across - column]]) / self.radius
            align.normal_equations(sums, each.block**2, each.blame, axes, system, scatter)

        back = self.to_unit @ np.linalg.inv(alignment.maps) @ self.from_unit
        self.to_rest = np.zeros((len(system), PARAMETERS))
        self.to_rest[:, :9] = (back / back[:, 2:, 2:] - IDENTITY).reshape(-1, 9)  # the ninth is zero
        self.variance = align.CORRELATED * scatter[:, 0] / (scatter[:, 1] + 1e-30) + 1e-10
        precisions = self.variance[:, None] / _PLAUSIBLE**2
        self.hessian = system[:, :10, :10] + precisions[:, :, None] * _EYE
        self.hessian[:, 8, 8] += system[:, 10, 10]  # means that vary less than the residuals say little of the gain
        # The prior has a Cauchy tail, so that it lets go of a frame that is plainly turned.
        self.gradient = system[:, :10, 10] + precisions * self.to_rest / (1 + (self.to_rest / (3 * _PLAUSIBLE)) ** 2)

    def steps(self, model: str) -> ndarray:
        """The best update of each frame within `model`, which sends the other parameters to rest."""
        free, rest = _FREE[model], self.to_rest * (model != "given")
        # A fixed parameter's equation only says that it goes to rest.
        system, pushes = np.where(free[:, None], self.hessian, _EYE), np.where(free, self.gradient, rest)
        return np.linalg.solve(system, pushes[..., None])[..., 0]

    def updated(self, model: str) -> tuple[Alignment, ndarray]:
        """The better alignment, and how far each frame moved, in frame pixels."""
        steps, old = self.steps(model), self.alignment
        update = IDENTITY + np.minimum(np.maximum(steps[:, :9], -0.3), 0.3).reshape(-1, 3, 3)
        update[:, 2, 2] = 1
        maps = old.maps.copy()
        if model != "given":
            maps = self.from_unit @ update @ self.to_unit @ maps
            maps /= maps[:, 2:, 2:]
        if model in ("affine", "translation"):
            maps[:, 2, :2] = 0
        if model == "translation":
            maps[:, :2, :2] = IDENTITY[:2, :2]
        gains = old.gains * (1 + steps[:, 8].clip(-0.5, 1))
        moved = np.abs(steps[:, :8]).max(1) * self.radius + np.abs(steps[:, 8])
        return Alignment(maps, gains, old.offsets + old.gains * steps[:, 9]), moved

    def simplest_model(self) -> str:
        """The poorest model that fits the frames as well as a homography does, within their noise."""
        best = self.steps("homography")
        for model in ("translation", "affine"):
            excess = self.steps(model) - best
            cost = np.einsum("np,npq,nq->n", excess, self.hessian, excess) / self.variance
            matters = (cost > 4) & (np.abs(excess[:, :8]).max(1) * self.radius > 0.02)
            # It must cost more than if all the evidence lay within a block: one star says nothing of roll or zoom.
            moved = np.square(excess[:, [0, 1, 3, 4, 6, 7]] * self.block / self.radius).sum(1)
            matters &= cost > moved * (self.hessian[:, 2, 2] + self.hessian[:, 5, 5]) / 2 / self.variance
            if np.mean(matters) < 0.2 and not (matters & (cost > 30)).any():
                return model
        return "homography"


def refined(comparisons: Sequence[Comparison], alignment: Alignment, view: Grid, model: str, rounds: int) -> Alignment:
    """Iterate until each frame settles."""
    if len(parts := shares(len(alignment.maps), sum(each.level.values[0].size for each in comparisons))) > 1:
        found = mapped(
            lambda some: refined([each[some] for each in comparisons], alignment[some], view, model, rounds), parts
        )
        return Alignment(
            *map(np.concatenate, zip(*((each.maps, each.gains, each.offsets) for each in found), strict=True))
        )
    result, moved = Fit(comparisons, alignment, view).updated(model)
    unsettled = moved > _SETTLED * comparisons[0].level.pixel
    if rounds == 1 or not unsettled.any():
        return result
    if unsettled.all():
        return refined(comparisons, result, view, model, rounds - 1)
    result[unsettled] = refined([each[unsettled] for each in comparisons], result[unsettled], view, model, rounds - 1)
    return result
