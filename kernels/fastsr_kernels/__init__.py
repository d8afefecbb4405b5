"""Numba kernels: arrays in, arrays out. Private to fastsr, and imports nothing from it."""
