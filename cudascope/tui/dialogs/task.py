"""A dialog that shows the progress of slow work, and then its result.

Closing it cancels the work.
"""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events

from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.latest_task import LatestTask

T = TypeVar("T")

Show = Callable[[RenderableType], object]  # the work calls it to show its progress


class Task(Viewer, Generic[T]):
    """A dialog that runs `work` in a thread, and then shows `draw(result)`.

    `keys` adds key bindings that act on the result. With `{"E": ("edits", edit)}`, pressing E calls
    `edit(result)`, and the border says "E edits".

    `keys_apply` can turn those bindings off for a result, by returning False.
    """

    def __init__(
        self,
        heading: str,
        work: Callable[[Show], T],
        draw: Callable[[T], RenderableType],
        keys: Mapping[str, tuple[str, Callable[[T], object]]] | None = None,
        keys_apply: Callable[[T], bool] = lambda _: True,
    ) -> None:
        super().__init__(heading, Text("… working; Esc cancels", "yellow"))
        self._work, self._draw, self._keys = work, draw, keys or {}
        self._keys_apply = keys_apply
        self._work_task = LatestTask(self)
        self._results: list[T] = []

    def on_mount(self) -> None:
        def show(partial: RenderableType) -> None:
            self.call_later(self.show, partial)

        self._work_task.submit(lambda: self._work(show), self._done, self._failed)

    def on_unmount(self) -> None:
        self._work_task.cancel()

    def on_key(self, event: events.Key) -> None:
        # One entry may list several keys, as in "E e".
        for keys, (_, act) in self._keys.items() if self._results else ():
            if event.key in keys.split():
                event.stop()
                act(self._results[0])

    def keys_for(self, result: T) -> Mapping[str, tuple[str, Callable[[T], object]]]:
        return self._keys if self._keys_apply(result) else {}

    def _done(self, result: T) -> None:
        self._results.append(result)
        self._keys = self.keys_for(result)
        hints = [f"{keys.split()[0]} {hint}" for keys, (hint, _) in self._keys.items()]
        self.query_one(".dialog").border_subtitle = Text(" · ".join([*hints, self.KEYS]))
        self.show(self._draw(result))

    def _failed(self, problem: ProblemError) -> None:
        self.show(Text(f"✗ {problem}", "red"))
