"""The interface of a feed, which reads kernels from one kind of target and watches it."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from cudascope.model.kernels.kernel import Diagnostic
from cudascope.model.kernels.snapshot import Snapshot

Publish = Callable[[Snapshot], None]

SHORTEST_PAUSE = 0.2
STOPPED = Diagnostic("error", "The build was stopped. Save a file or press R to restart it.")


class Throttle:
    """Limits how often a feed publishes snapshots, so that a large report updates less often.

    With a `ratio` of 10, a snapshot that takes 0.2 s to publish is sent at most every 2 s.
    """

    def __init__(self, ratio: int, first_after: float = 0) -> None:
        self._ratio = ratio
        self._due = time.monotonic() + first_after
        self.has_news = False

    def publish_if_due(self, publish: Publish, snapshot: Callable[[], Snapshot]) -> None:
        if self.has_news and (started := time.monotonic()) >= self._due:
            publish(snapshot())
            self._due = started + max(SHORTEST_PAUSE, self._ratio * (time.monotonic() - started))
            self.has_news = False


class Feed(Protocol):
    def refresh(self, publish: Publish) -> Snapshot:
        """Rereads the target and returns its rows. Slow work calls `publish` with partial rows."""

    def wait(self, wake: threading.Event) -> None:
        """Blocks until an input changes, or `wake` is set."""
