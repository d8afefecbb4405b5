"""What is wrong with the frames as recorded: parts out of register, hot pixels, transients and compression."""
