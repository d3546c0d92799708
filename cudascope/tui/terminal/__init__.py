"""Handles the terminal's input, output and signals. Only this folder uses Textual's private API."""
