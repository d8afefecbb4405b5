"""Which frames take part, and which of them is the reference."""
