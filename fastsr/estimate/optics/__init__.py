"""The camera's blur and curve, from the edges of a fused picture."""
