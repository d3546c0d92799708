"""Answers questions about one kernel: whether it launches, where it spills, what bounds do."""
