"""The exceptions that are shown to the user, and the means of cancelling work."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_CANCEL: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


class ProblemError(Exception):
    """Shown to the user as a message, with no traceback."""

    exit_code = 1


class BadInputError(ProblemError):
    """The user's flags, values or files can't be used as they are."""

    exit_code = 2


class UnavailableError(ProblemError):
    """There is no GPU, driver or tool for what was asked."""

    exit_code = 3


class CancelledError(ProblemError):
    """The user stopped the work."""


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Makes the work inside the `with` block stop once `event` is set.

    This is the only way that cudascope cancels work. Long tasks poll for it with `is_cancelled` or
    `stop_if_cancelled`.
    """
    token = _CANCEL.set(event)
    try:
        yield
    finally:
        _CANCEL.reset(token)


def uncancellable() -> AbstractContextManager[None]:
    """Lets a block run to its end even if the work around it has been cancelled."""
    return cancelled_by(threading.Event())


def is_cancelled() -> bool:
    event = _CANCEL.get()
    return event is not None and event.is_set()


def stop_if_cancelled() -> None:
    if is_cancelled():
        raise CancelledError("Stopped.")
