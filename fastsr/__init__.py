"""Multi-frame super-resolution for the CPU."""

from fastsr.errors import InputError

__all__ = ["InputError"]
