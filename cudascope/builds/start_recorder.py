"""The script that tracer.c executes in place of nvcc. It gets nvcc's path and arguments."""

import os
import sys

if __name__ == "__main__":
    # For speed, Python was started without site-packages, so put cudascope on the path by hand.
    sys.path.append(__file__.removesuffix("/cudascope/builds/start_recorder.py"))
    from cudascope.builds.recorder import main

    os._exit(main(sys.argv[1], sys.argv[2:]))
