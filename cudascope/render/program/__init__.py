"""Draws the results of running the user's program."""
