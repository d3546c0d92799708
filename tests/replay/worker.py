"""Stands in for the GPU worker process. Most are spares, so it loads nothing before a job comes."""

import select
import sys

if __name__ == "__main__":
    parent, channel = 0, int(sys.argv[1])  # standard input closes when the parent ends
    if channel in select.select([parent, channel], [], [])[0]:
        from cudascope.gpu.worker.serving import serve
        from tests.replay.answers import answer

        serve(answer)
