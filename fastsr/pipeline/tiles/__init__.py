"""The same solve over space: tiles, and where they run."""
