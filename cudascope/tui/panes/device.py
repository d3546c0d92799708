"""The Device pane, which shows the local GPUs' live state and the target GPU's properties.

It also lets the user pick another target from the catalogue of GPUs.
"""

from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from cudascope.actions.devices import compiler_titles, read_status
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.catalogue import catalogue
from cudascope.model.hardware.gpu import SAMPLE_SECONDS, Gpu, GpuStatus, Machine, Usage
from cudascope.model.problems import ProblemError
from cudascope.render.devices import node
from cudascope.render.devices import properties as render
from cudascope.tui.keys import moves
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.pane import FilterablePane, Scroller
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.widgets.rich_view import RichView
from cudascope.tui.widgets.rows import Rows

_LINES_FOR_TALL_CHARTS = 18
_LINES_FOR_DETAIL = 8  # with fewer lines, the pane shows only a summary of the target GPU


class DevicePane(FilterablePane):
    LABEL = "Device"
    ABOUT = "Who is using this machine's GPUs, and the GPU that launches are checked for."
    FIRST_HINTS = ("pick", "search", "GPU", "examples")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pick", "pick", tooltip="target the GPU under the cursor"),
        Binding("slash", "filter", "search", tooltip="search the attributes, or the catalogue"),
        Binding("escape", "back", "back", show=False, tooltip="clear the search, or go back"),
        *moves("move", "move"),
    ]

    def __init__(self, state: State, bench: Workbench) -> None:
        super().__init__(state, bench)
        self._node: list[GpuStatus] = []
        self._reading = False
        self._compilers: list[str] = []
        self._browsing = False
        self._choices: list[Gpu] = []
        self._usage_task, self._compiler_task = LatestTask(self), LatestTask(self)

    def compose(self) -> ComposeResult:
        yield RichView("device-title")
        with Scroller():
            # Separate widgets, so that a change in one does not redraw the others.
            for part in ("gpus", "gauges", "sensors", "processes", "properties"):
                yield RichView(part)
        yield Rows()

    def on_mount(self) -> None:
        self.set_interval(SAMPLE_SECONDS, self._read_node)

    def draw_first(self) -> None:
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def on_show(self) -> None:
        self._draw()

    def state_changed(self, changed: Changed) -> None:
        if changed.any_of("machine"):
            self._browsing = self.state.gpu is None
            self._compiler_task.submit(
                lambda: compiler_titles(self.bench.nvcc), self._compilers_read, self.tell
            )
        if changed.any_of("machine", "gpu"):
            if not self._node:
                self._read_node()
            self._draw()

    @property
    def filter_keys(self) -> dict[str, str]:
        return super().filter_keys | ({"Enter": "pick", "Esc": "back"} if self._browsing else {})

    def filter_changed(self) -> None:
        self._draw()
        self.query_one(Rows).go_to(0)
        self.query_one(Scroller).scroll_home(animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "back":
            return self._browsing or super().check_action("clear_filter", ())
        return self._browsing if action == "pick" else True

    async def action_browse(self) -> None:
        """Shows the catalogue with its filter box focused, so that typing searches it."""
        self._browsing = True
        await self.query(Input).remove()
        self.action_clear_filter()
        await self.action_filter()

    def action_back(self) -> None:
        if not self.filter_text and self.state.gpu is not None:
            self._browsing = False
        self.action_clear_filter()

    def action_pick(self) -> None:
        if self._choices:
            first = self.state.gpu is None
            self._target(self._choices[self.query_one(Rows).cursor])
            # This is the first GPU picked, so show the launch's verdict on it.
            if first and self.state.chosen:
                self.app.call_later(self.app.run_action, "go('launch')")

    def on_input_submitted(self) -> None:
        if self._browsing:
            self.action_pick()

    def action_next_device(self) -> None:
        gpus = self.state.machine.gpus if self.state.machine else ()
        if not gpus:
            self.tell(self.state.why_no_launch)
            return
        now = self.state.local_gpu
        if now and len(gpus) == 1:
            self.tell("Only one GPU is visible. Press g to pick one from the catalogue.")
        self._target(gpus[(gpus.index(now) + 1) % len(gpus)] if now else gpus[0])

    def action_move(self, rows: int, pages: int = 0) -> None:
        if self._browsing:
            self.query_one(Rows).move(rows, pages)
        else:
            self.action_scroll_by(rows, pages)

    def _target(self, gpu: Gpu) -> None:
        self._browsing = False
        if gpu != self.state.gpu:
            self.state.update(gpu=gpu, readings={}, applied=None, last_run=None)
        self.action_clear_filter()

    def _read_node(self) -> None:
        """Samples every GPU's state in a thread.

        It runs even while the pane is hidden, so that the charts have no gaps.
        """
        gpus = self.state.machine.gpus if self.state.machine else ()
        # Let a slow reading finish. Submitting another would discard its result.
        if gpus and not self._reading:
            self._reading, last = True, {each.gpu.ordinal: each for each in self._node}
            self._usage_task.submit(
                lambda: [read_status(gpu, last.get(gpu.ordinal)) for gpu in gpus],
                self._node_read,
                self._node_failed,
            )

    def _node_read(self, statuses: list[GpuStatus]) -> None:
        first, self._node, self._reading = not self._node, statuses, False
        if first:
            self._draw()
        elif self.display:
            self._draw_node()

    def _node_failed(self, problem: ProblemError) -> None:
        self._reading = False
        self.tell(problem)

    def _compilers_read(self, titles: list[str]) -> None:
        self._compilers = titles
        self._draw()

    def _draw_title(self) -> None:
        machine, gpu = self.state.machine, self.state.gpu
        if machine is None:
            title = Text("Looking for a GPU…", "dim")
        elif self._browsing or gpu is None:
            why = "" if machine.gpus else f"{machine.why_none}\n"
            ask = "Pick a GPU to check launches for:"
            ask = "g picks a GPU to check launches for." if self._is_small else ask
            title = Text.assemble((why, "yellow"), (ask, "bold"))
        elif gpu.ordinal is None:
            title = render.title_line(gpu, " from the catalogue")
        else:
            title = render.local_title(gpu, self._width + 1, numbered=len(machine.gpus) > 1)
        self.query_one("#device-title", RichView).show(title)

    @property
    def _width(self) -> int:
        return max(20, self.content_size.width - 1)  # less the scrollbar

    @property
    def _is_small(self) -> bool:
        return self.content_size.height < _LINES_FOR_DETAIL and not self.has_focus_within

    def _draw_node(self) -> None:
        gpu = None if self.filter_text else self.state.local_gpu
        target = next((each for each in self._node if each.gpu == gpu), None)
        parts = self._node_parts(target) if target else {}
        for part in ("gpus", "gauges", "sensors", "processes"):
            self.query_one(f"#{part}", RichView).show(parts.get(part))

    def _node_parts(self, target: GpuStatus) -> dict[str, RenderableType]:
        """Draws the Device pane's parts, such as the GPU table and the process list.

        The result maps each part's widget id to its content. Parts with no room are left out.
        """
        width, several = self._width, len(self._node) > 1
        lines = self.content_size.height
        if self._is_small:
            return {"gauges": node.gauges(target, width), "sensors": node.summary_line(target)}
        parts: dict[str, RenderableType] = {"sensors": node.sensor_lines(target, width)}
        if several:
            parts["gpus"] = node.gpu_table(self._node, width, target.gpu.ordinal)
            lines -= len(self._node) + 1
        if width < node.WIDE:
            zoom_shows_all = self.app.size.width - (self.outer_size.width - width) >= node.WIDE
            most = max(3, lines - 7) if zoom_shows_all else None
            parts["processes"] = node.process_table([target], width, most)
        else:
            parts["processes"] = Group(Text(), node.process_table(self._node, width))
        if width >= node.WIDE and lines >= _LINES_FOR_TALL_CHARTS:
            charts = node.tall_gauges(target, width, height=min(8, lines // 5))
            parts["gauges"] = Group(Text(), charts) if several else charts
        elif not several:
            parts["gauges"] = node.gauges(target, width)
        return parts

    def _draw(self) -> None:
        self._draw_title()
        self._draw_node()
        machine, gpu, rows = self.state.machine or Machine(), self.state.gpu, self.query_one(Rows)
        several = gpu and gpu.ordinal is not None and len(machine.gpus) > 1
        self.border_subtitle = f"device {gpu.ordinal} · d: next" if gpu and several else ""
        rows.display = self._browsing and not self._is_small
        self.query_one(Scroller).display = not self._browsing
        if self._browsing:
            words = self.filter_text.lower().removeprefix("/").split()
            self._choices = choices = [
                each
                for each in (*machine.gpus, *catalogue())
                if all(word in render.catalogue_line(each).plain.lower() for word in words)
            ]
            rows.set_rows(len(choices), lambda index: render.catalogue_line(choices[index]))
        elif gpu is not None:
            self.query_one("#properties", RichView).show(self._properties(machine, gpu))
        self.refresh_bindings()

    def _properties(self, machine: Machine, gpu: Gpu) -> RenderableType | None:
        if self._is_small and not self.filter_text:
            return render.main_limits(gpu) if gpu.ordinal is None else None
        usage = self._node[0].usage if self._node else Usage()
        first = render.launch_limits(gpu) + render.versions(machine, usage, self._compilers)
        groups = (
            render.matching(each, self.filter_text) for each in (first, render.attributes(gpu))
        )
        gap = [Text()] if self._width >= node.WIDE else []
        parts = [
            Group(*gap, render.property_columns(found, self._width)) for found in groups if found
        ]
        return Group(*parts) if parts else Text("No attribute matches.", "dim")
