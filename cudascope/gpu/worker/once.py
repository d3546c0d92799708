"""Runs one job and exits, for use under a tool such as compute-sanitizer.

The script's argument is a file that holds the pickled job. Each reply is pickled and appended to
that file.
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
