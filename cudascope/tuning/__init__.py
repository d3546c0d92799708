"""Reruns a kernel or program to confirm which limit ran out, and to find a value that works."""
