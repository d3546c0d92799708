"""Finds CUDA failures in a pasted log, and works out their causes."""
