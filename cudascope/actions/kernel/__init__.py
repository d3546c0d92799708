"""Answers questions about one kernel: whether it launches, its spills, its launch bounds."""
