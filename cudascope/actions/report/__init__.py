"""Reads a report's kernels, compares them with a baseline, and applies the --fail-on rules."""
