"""A method is a choice of data weights, prior and solver."""
