"""Serves jobs on the socket whose descriptor is the process's first argument."""

import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from cudascope.gpu.messages import JobDone, Rejected, Reply
from cudascope.model.launches.job import Job, Outcome
from cudascope.model.problems import BadInputError

Runner = Callable[[Job, Callable[[Reply], None]], Outcome]


def serve(run: Runner) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    channel = Connection(int(sys.argv[1]))
    while True:
        try:
            job = channel.recv()
        except EOFError:
            return
        answer(run, job, channel.send)


def answer(run: Runner, job: Job, tell: Callable[[Reply], None]) -> None:
    """Runs one job, and sends its replies through `tell`."""
    try:
        tell(JobDone(run(job, tell)))
    except BadInputError as error:
        tell(Rejected(error))


def _exit_with_parent() -> None:
    # Standard input is a pipe that closes when the parent ends, even while a kernel runs.
    os.read(0, 1)
    os._exit(0)
