"""Draws the views of one kernel, such as its table row, its verdict and its spills."""
