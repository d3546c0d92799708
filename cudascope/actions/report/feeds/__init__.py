"""The feeds, which read and watch a report's targets: sources, builds, logs and binaries."""
