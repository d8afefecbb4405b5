import pickle

import numpy as np
import pytest

import fastsr
from fastsr.pipeline.tiles import diagnostics, tiling
from tests.bursts import burst
from tests.pictures import noisy


@pytest.mark.parametrize("kept", [1 << 23, 1 << 13])
def test_coverage_counts_the_frames_that_show_each_pixel(kept, monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", 64)
    monkeypatch.setattr(diagnostics, "_KEPT_SAMPLES", kept)
    frames = burst().frames.astype(np.float32)
    frames[:3, :30, :30], frames[7, 36:60, 36:60] = np.nan, 255
    result = pickle.loads(pickle.dumps(fastsr.super_resolve(frames)))
    assert result.coverage.shape == (128, 128)
    parts = np.s_[14:46, 14:46], np.s_[14:46, 56:110], np.s_[84:108, 84:108]
    assert [result.coverage[part].mean() for part in parts] == pytest.approx([5, 8, 7], abs=0.3)
    # A sharp edge may cost one frame its weight here and there.
    for part, count in ((np.s_[8:-8, 8:-8], 5), (np.s_[8:50, 70:-8], 8)):
        assert (np.quantile(result.coverage[part], [0, 0.02]) > (count - 1.5, count - 0.5)).all()
    np.testing.assert_allclose(result.coverage_of((50, 9, 30, 70)), result.coverage[50:80, 9:79], atol=1e-3)
    with pytest.raises(fastsr.InputError, match="uncertainty: a pickled"):
        _ = result.uncertainty


@pytest.mark.parametrize(
    ("method", "camera", "share"),
    [("fuse", {}, 0.95), ("fuse", {"cfa": "RGGB", "colour": True}, 0.95), ("auto", {}, 0.5)],
)
def test_uncertainty_is_that_of_a_monte_carlo_run(method, camera, share):
    shot, mask = burst(side=40, noise=0, **camera), np.ones((8, 20, 20), bool)
    mask[:4, :10] = False
    known = {"motion": shot.motion, "psf": shot.psf, "noise": 400, "mask": mask, "cfa": camera.get("cfa")}
    bursts = [noisy(100.0 * shot.frames, 400, seed) for seed in range(100)]
    spread = fastsr.Plan((20, 20), method=method, **known).map(bursts).std(0, ddof=1)
    ratios = fastsr.super_resolve(bursts[0], method=method, **known).uncertainty / spread
    assert np.mean(np.abs(ratios - 1) < 0.25) > share
