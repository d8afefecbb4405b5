"""Measuring what the caller did not say: motion, exposure, noise and blur."""
