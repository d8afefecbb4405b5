"""What the values mean: their range and clipping, their colours, and the level of the sky."""
