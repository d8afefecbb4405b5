"""Random cameras and scenes. `python -m bench.random_bursts 2000` draws many more, and lists the worst."""

import numpy as np

from bench.random_bursts import draw, gains

MARGIN, WORST = 0.5, 2  # dB


def test_the_result_is_seldom_worse_than_bicubic_or_than_that_of_fewer_frames():
    """The exceptions are mostly scenes without a sharp edge, whose blur is misjudged."""
    scores = np.array([gains(draw(seed)) for seed in range(40)])
    assert (np.median(scores, 0) > (1.5, 0.1)).all()
    assert (np.mean(scores < -MARGIN, 0) <= 0.15).all()
    assert scores[:, 0].min() > -WORST
