"""The subcommands, one per module. Each reads its options, calls an action and prints the result.

Slow imports, such as `render`, the compilers and the driver, go inside the command's function. That
keeps `--help` fast, and lets `--json` run without loading Rich.
"""
