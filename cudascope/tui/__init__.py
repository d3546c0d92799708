"""The terminal UI, which turns key presses into actions and shows their results.

To draw the first frame sooner, this package imports the compilers, the driver and Pygments inside
functions. Each would add 4 to 17% to the import time at start-up.
"""
