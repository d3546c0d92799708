"""The script that tracer.c executes in place of nvcc. It gets nvcc's path and arguments."""

import os
import sys

if __name__ == "__main__":
    # Python starts without site-packages, which is faster, so the package must be found first.
    sys.path.append(__file__.removesuffix("/cudascope/builds/start_recorder.py"))
    from cudascope.builds.recorder import main

    os._exit(main(sys.argv[1], sys.argv[2:]))
