"""Least squares on a burst: the data term, sample weights, priors, and the loops that minimise their sum."""
