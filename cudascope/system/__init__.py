"""Wraps the operating system: processes, files, the cache and NVIDIA's installed wheels."""
