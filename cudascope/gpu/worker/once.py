"""Runs one job and exits, for use under a tool such as compute-sanitizer.

Its argument is a file with the pickled job. It appends each pickled reply to that file.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

from cudascope.gpu.driver import cu
from cudascope.gpu.messages import Reply
from cudascope.gpu.worker.context import Context
from cudascope.gpu.worker.jobs import run_job
from cudascope.gpu.worker.serving import answer


def _tell(reply: Reply) -> None:
    with Path(sys.argv[1]).open("ab") as file:
        pickle.dump(reply, file)


cu.cuInit(0)
answer(partial(run_job, Context()), pickle.loads(Path(sys.argv[1]).read_bytes()), _tell)
