"""From a request to pixels: estimation once for the scene, then the same solve over space and over time."""
