"""The noise: roughly from one picture, and properly from what a pilot solve leaves unexplained."""
