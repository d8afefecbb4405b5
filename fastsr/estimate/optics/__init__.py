"""The camera's blur, from the edges of a fused picture."""
