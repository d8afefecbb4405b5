"""Bringing the censored samples up to date with an estimate, without a pass over the others."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from fastsr.model.burst import Burst
from fastsr.optim.data_term import DataTerm, predict

_FEW = 0.2  # of the samples


def imputed(data: DataTerm, burst: Burst, image: ndarray, predicted: ndarray | None = None) -> DataTerm:
    """`data` with the planes of `burst.imputed`. The two may differ only in their censored samples.

    Where those are few, each frame's are listed as a frame of one row, whose flow leads to their places.
    """
    censored, operator = burst.censored, data.operator
    assert censored
    if burst.mosaic is not None or operator.blur.varies or len(censored.samples) > _FEW * burst.weights.size:
        return data.with_planes(burst.imputed(data.predict(image, predicted)).planes)
    frames, rows, cols = np.unravel_index(censored.samples, burst.weights.shape)
    places = np.arange(len(frames)) - np.searchsorted(frames, frames)
    shape = len(burst.weights), 1, int(places.max(initial=0)) + 1

    def listed(values: ndarray) -> ndarray:
        out = np.zeros((len(values), *shape), np.float32)
        out[:, frames, 0, places] = values
        return out

    moves = np.array([rows, cols - places]) + (burst.warp.flow[frames, :, rows, cols].T if burst.warp.flow.size else 0)
    few = replace(
        burst,
        planes=listed(burst.planes[:, frames, rows, cols]),
        weights=listed(data.weights[None, frames, rows, cols])[0],
        censored=replace(censored, samples=frames * shape[2] + places),
    )
    at_few = operator.through(np.ascontiguousarray(listed(moves).swapaxes(0, 1)))
    values, planes = few.imputed(predict(at_few, few, image)).planes, data.burst.planes.copy()
    change = at_few.adjoint(values - listed(planes[:, frames, rows, cols]), few.weights)
    planes[:, frames, rows, cols] = values[:, frames, 0, places]
    renewed = data.with_planes(planes)
    renewed.rhs = data.rhs + change
    return renewed
