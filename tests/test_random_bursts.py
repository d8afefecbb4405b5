"""Random cameras and scenes. `python -m bench.random_bursts 2000` draws many more."""

import pytest

from bench.random_bursts import draw, gains

MARGIN = 0.5  # dB


@pytest.mark.parametrize("seed", range(24))
def test_the_result_is_no_worse_than_bicubic_or_than_that_of_fewer_frames(seed):
    over_bicubic, over_fewer = gains(draw(seed))
    assert over_bicubic > -MARGIN
    assert over_fewer > -MARGIN
