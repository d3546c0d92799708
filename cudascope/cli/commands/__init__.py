"""The subcommands, one per module. Each reads its options, calls an action and prints the result.

To start quickly, a command imports `render`, the compilers and the driver only inside its function.
That keeps `--help` from loading them, and `--json` from loading Rich.
"""
