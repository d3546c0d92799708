"""Keeps a report up to date as its targets change."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from cudascope.actions.report.feeds.feed import Feed, Publish
from cudascope.actions.report.targets import Targets, open_feeds
from cudascope.actions.workbench import Workbench
from cudascope.model.kernels.kernel import Diagnostic
from cudascope.model.kernels.snapshot import Snapshot, merge
from cudascope.model.launches.launch import Source
from cudascope.model.problems import ProblemError, cancelled_by


class _Follower:
    """Holds a feed, its latest snapshot, and the events that wake its thread or cancel its work."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.latest = Snapshot(activity="reading")
        self.wake, self.stop = threading.Event(), threading.Event()


class LiveReport:
    """Publishes a snapshot, from a background thread, whenever a target has changed."""

    def __init__(
        self,
        bench: Workbench,
        targets: Targets,
        publish: Publish,
        crashed: Callable[[Exception], None],
    ) -> None:
        feeds = open_feeds(bench, targets, None)
        self._followers = {feed: _Follower(feed) for feed in feeds.all}
        self._source_feed = feeds.sources
        self._builders = [self._followers[feed] for feed in (feeds.sources, feeds.build) if feed]
        self._publish, self._crashed = publish, crashed
        self._started = self._closed = False
        self._publishing = threading.Lock()

    def retarget(self, arch: str | None, sources: list[Source]) -> None:
        """Sets which sources to compile, and for which architecture.

        The first call also starts the feeds' threads.
        """
        if (feed := self._source_feed) and (feed.arch, feed.sources) != (arch, sources):
            feed.arch, feed.sources = arch, sources
            self._followers[feed].wake.set()
        if not self._started:
            self._started = True
            for each in self._followers.values():
                threading.Thread(target=self._follow, args=(each,), daemon=True).start()

    def stop_build(self) -> None:
        for each in self._builders:
            each.stop.set()

    def rebuild(self) -> bool:
        """Starts a new build. Returns False if there is no source file or command to build."""
        for each in self._builders:
            each.wake.set()
        return bool(self._builders)

    def close(self) -> None:
        self._closed = True
        for each in self._followers.values():
            each.stop.set()
            each.wake.set()

    def _follow(self, follower: _Follower) -> None:
        """Runs one feed's thread: refreshes the feed, publishes a snapshot, waits, and repeats."""

        def publish(snapshot: Snapshot) -> None:
            with self._publishing:
                follower.latest = snapshot
                merged = merge([each.latest for each in self._followers.values()])
                self._publish(replace(merged, continues=snapshot.continues))

        feed, wake, stop = follower.feed, follower.wake, follower.stop
        while True:
            wake.clear()
            stop.clear()
            if self._closed:
                return
            try:
                with cancelled_by(stop):
                    snapshot = feed.refresh(publish)
                # Drop a compile's rows if the feed was woken meanwhile, since `retarget` may have
                # changed the architecture part-way.
                if not (wake.is_set() and snapshot.tools):
                    publish(snapshot)
            except (ProblemError, OSError) as problem:
                error = Diagnostic("error", str(problem))
                ended = replace(follower.latest, activity=None, rebuild_follows=False)
                publish(replace(ended, diagnostics=(error,), failed=True))
            except Exception as error:
                if not self._closed:
                    self._crashed(error)
                return
            if not self._closed:
                feed.wait(wake)
