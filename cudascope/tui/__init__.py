"""The terminal UI, which turns key presses into actions and shows their results.

The compilers, the driver and Pygments are imported inside functions here, so that they don't delay
the first frame. Each would add 4 to 17% to the import time at start-up.
"""
