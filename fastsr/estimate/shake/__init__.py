"""Each frame's own blur."""
