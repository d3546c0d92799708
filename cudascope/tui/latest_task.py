"""Runs slow work off the UI thread."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from textual.message_pump import MessagePump

from cudascope.model.problems import ProblemError, UnavailableError, cancelled_by

T = TypeVar("T")


class LatestTask:
    """Runs one task at a time in a thread, and delivers only the newest task's result.

    A new task replaces any task that has not started yet. Tasks must not touch widgets: their
    results come back as messages to `owner`.
    """

    def __init__(self, owner: MessagePump) -> None:
        self._owner = owner
        self._lock = threading.Lock()
        self._waiting: Callable[[], None] | None = None
        self._running = False
        self._newest = threading.Event()  # identifies the newest task; setting it cancels that task

    def submit(
        self,
        task: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[ProblemError], object],
    ) -> None:
        """Runs `task` in a thread, then calls `done` or `failed` on the UI thread."""
        ticket = self._newest = threading.Event()

        def deliver(handler: Callable[[], object]) -> None:
            if ticket is self._newest:
                handler()

        def run() -> None:
            try:
                with cancelled_by(ticket):
                    result = task()
                self._owner.call_later(deliver, partial(done, result))
            except ProblemError as problem:
                self._owner.call_later(deliver, partial(failed, problem))
            except OSError as error:  # such as a full disk, or too many processes
                self._owner.call_later(deliver, partial(failed, UnavailableError(str(error))))
            except Exception as error:
                crash(self._owner, error)

        with self._lock:
            self._waiting = run
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, daemon=True).start()

    def cancel(self) -> None:
        """Asks the newest task to stop. The task stops at its next check for cancellation."""
        self._newest.set()

    def _work(self) -> None:
        while True:
            with self._lock:
                task, self._waiting = self._waiting, None
                if task is None:
                    self._running = False
                    return
            task()


def crash(owner: MessagePump, error: Exception) -> None:
    """Re-raises a thread's exception on the UI thread, so that the app ends with its traceback."""

    def rethrow() -> None:
        raise error

    owner.call_later(rethrow)
