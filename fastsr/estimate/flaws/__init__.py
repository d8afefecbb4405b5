"""What is wrong inside single frames: parts out of register, hot pixels and transients."""
