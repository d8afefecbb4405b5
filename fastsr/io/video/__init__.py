"""Video files, through PyAV."""

from fastsr.io.video.decoding import count
from fastsr.io.video.pixels import read

__all__ = ["count", "read"]
