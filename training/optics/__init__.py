"""Simulated bursts, and the fit of the blur and transfer networks on them."""
