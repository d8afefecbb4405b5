import numpy as np
import pytest

from fastsr import InputError
from fastsr.io import open_frames


@pytest.fixture
def noise():
    """Makes seeded random pixels that fill their dtype."""
    rng = np.random.default_rng(0)

    def make(*shape, dtype=np.uint8):
        if np.dtype(dtype).kind == "f":
            return rng.random(shape).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return make


@pytest.fixture
def load():
    """Reads a whole source as (N, h, w, C), masked if any frame is."""

    def read(source, span=None):
        frames = open_frames(source, span)
        blocks = [frames.read(k) for k in range(len(frames))]
        stack = (np.ma.stack if any(map(np.ma.isMaskedArray, blocks)) else np.stack)(blocks)
        assert (stack.shape, stack.dtype) == (frames.shape, frames.dtype)
        return stack

    return read


@pytest.fixture
def refuses():
    """Expects a one-line InputError that matches the pattern and offers a fix."""
    return lambda pattern: pytest.raises(InputError, match=rf"\A(?=[^\n]*; [^\n]+\Z).*(?:{pattern})")
