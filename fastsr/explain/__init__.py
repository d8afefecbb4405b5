"""Showing users what they got."""
