"""The fit of the filter-bank prior, through a differentiable copy of the solver."""
