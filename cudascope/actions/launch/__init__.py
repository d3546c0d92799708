"""Launches one kernel: finds its code and arguments, predicts the outcome, and runs it."""
