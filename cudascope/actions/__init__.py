"""The operations that the CLI and the TUI both call, such as report, launch, run and tune."""
