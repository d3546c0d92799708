"""The Textual app, which connects the panes to their shared state and handles global keys."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.filter import LineFilter
from textual.reactive import Reactive
from textual.screen import Screen

from cudascope.actions.devices import survey_machine
from cudascope.actions.report.offers import offered_targets
from cudascope.actions.report.targets import Targets
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Machine
from cudascope.model.launches.launch import Launch
from cudascope.model.problems import ProblemError
from cudascope.tui.dialogs.opener import Opener
from cudascope.tui.editor import Edited, edit_one_of
from cudascope.tui.help import help_screen, palette
from cudascope.tui.keys import GLOBAL_BINDINGS
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.kernel_preview import compile_errors
from cudascope.tui.panes.pane import Noticed
from cudascope.tui.report_updates import ReportUpdates
from cudascope.tui.settings_sync import save_settings
from cudascope.tui.state import State
from cudascope.tui.state_changes import Changed
from cudascope.tui.terminal import session
from cudascope.tui.widgets import bars
from cudascope.tui.widgets.pane_layout import PaneLayout
from cudascope.tui.widgets.rich_view import RichView

_CLOCK_SECONDS = 20  # the title bar says how many minutes ago the build ended


class Cudascope(App[None], inherit_bindings=False):
    """The Textual app. It draws the title and hint bars, and routes global keys to the panes."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # help.py builds one from the key bindings
    AUTO_FOCUS = "Input, VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = GLOBAL_BINDINGS

    # This theme uses the terminal's colours. Setting it in __init__ would parse the styles twice.
    theme = Reactive("ansi-dark", init=False)

    def __init__(
        self, bench: Workbench, targets: Targets, state: State, *, ascii_only: bool
    ) -> None:
        self._printable = session.Printable(ascii_only=ascii_only)
        super().__init__(ansi_color=True)  # without it, NO_COLOR crashes a filter of Textual's
        self.animation_level = "none"
        self.state, self._bench, self._targets = state, bench, targets
        self.pane_layout = PaneLayout(state, bench)
        self.panes = self.pane_layout.places
        self._updates = self._updates_for(targets)
        self.opening_dialog: Screen[None] | None = None

    def _updates_for(self, targets: Targets) -> ReportUpdates:
        kernels = self.pane_layout.kernels
        return ReportUpdates(kernels, self.state, self._bench, targets, kernels.report_updated)

    def follow(self, targets: Targets) -> None:
        """Switches to watching the files or the build in `targets`."""
        before, self._updates = self._updates, self._updates_for(targets)
        before.close()
        self._targets = targets
        self._state_changed(Changed(["sources"]))

    def _open(self, targets: Targets) -> None:
        targets = replace(targets, flags=self.state.flags)
        try:
            sources = targets.sources()
            self.state.open_sources(sources)
            self.follow(targets)
        except ProblemError as problem:
            self.post_message(Noticed(str(problem)))
        else:
            self.pane_layout.go(self.pane_layout.kernels)

    def opener(self, heading: str, offers: Sequence[Targets]) -> Screen[None]:
        """Returns a dialog in which the user picks what to open: one of `offers`, or an example.

        Each offer is a build command or a set of files.
        """

        def choose(name: str) -> None:
            self.state.choose(name)
            self.pane_layout.go(self.pane_layout.launch)

        return Opener(
            heading,
            offers,
            [each for each in self.state.launches.values() if each.about],
            follow=self._open,
            choose=choose,
            name_program=self.action_program,
        )

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._printable]

    def compose(self) -> ComposeResult:
        self._title, self._tabs = RichView("title"), RichView("tabs")
        self._notice, self._hints = RichView("notice"), RichView("hints")
        self._welcome, self._hints_are_due = RichView("welcome"), False
        yield from (self._title, self._welcome, self._tabs, self.pane_layout)
        yield from (self._notice, self._hints)

    def on_mount(self) -> None:
        self.state.listeners.append(self._state_changed)
        self.screen.bindings_updated_signal.subscribe(self, self._refresh_hints)
        self.screen_change_signal.subscribe(self, self._refresh_hints)
        self.set_interval(_CLOCK_SECONDS, self._draw_title)
        self._notice.show(None)
        self._state_changed(Changed())
        self.pane_layout.go(self.pane_layout.active)
        self.on_pane_layout_arranged()
        self.call_after_refresh(LatestTask(self).submit, survey_machine, self._surveyed, self.exit)
        if self.opening_dialog:
            self.push_screen(self.opening_dialog)

    def on_unmount(self) -> None:
        self._updates.close()

    def _surveyed(self, machine: Machine) -> None:
        """Stores the GPUs found on this machine, and selects the first if none is selected yet."""
        self.state.update(machine=machine, gpu=self.state.gpu or next(iter(machine.gpus), None))
        if self.state.local_gpu:
            self._bench.worker.warm_up()
        elif self.state.gpu is None and self._targets.are_examples and not self.state.program:
            # With no GPU and only the examples open, let the user pick a GPU from the catalogue.
            self.pane_layout.go(self.panes["device"])

    def _state_changed(self, changed: Changed) -> None:
        if self.state.machine and changed.any_of("machine", "gpu", "sources"):
            self._updates.retarget()
        has_aged = changed.any_of("code_version") and self.state.launched
        if has_aged or changed.any_of("launched", "launched_version"):
            self._updates.add_launched()
        self._updates.follow_tab()
        self._draw_title()
        self._draw_welcome()
        self._refresh_hints()

    def _draw_title(self) -> None:
        self._title.show(bars.title_bar(self.state, self._targets.title, self.size.width))

    def _draw_welcome(self) -> None:
        is_new_here = self._targets.are_examples and not (self.state.last_ran or self.state.program)
        is_shown = is_new_here and not self.pane_layout.zoomed
        self._welcome.show(bars.welcome(self.size.width) if is_shown else None)

    def on_edited(self, message: Edited) -> None:
        self._updates.file_saved(message.saved_ns)

    def on_click(self, event: events.Click) -> None:
        if (place := event.style.meta.get("place")) is not None:
            self.pane_layout.go(list(self.panes.values())[place])

    def on_paste(self, event: events.Paste) -> None:
        from cudascope.tui.dialogs.explained import Explained  # would delay the first frame

        if event.text.strip():
            self.push_screen(Explained("Pasted text", event.text, self._launch_example))

    def on_noticed(self, message: Noticed) -> None:
        self._notice.show(Text(message.text, "yellow"))

    async def on_event(self, event: events.Event) -> None:
        """Clears the one-line notice under the panes when a key is pressed."""
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._notice.show(None)
        await super().on_event(event)

    def on_resize(self) -> None:
        self.call_later(self.pane_layout.lay_out)

    def on_pane_layout_arranged(self) -> None:
        self._draw_title()
        self._draw_welcome()
        labels = [pane.LABEL for pane in self.panes.values()]
        self._tabs.show(
            bars.tab_bar(labels, self.pane_layout.active.LABEL) if self.pane_layout.single else None
        )
        self._refresh_hints()

    def _refresh_hints(self, _: object = None) -> None:
        """Schedules a redraw of the key hints, unless one is already scheduled."""
        if not self._hints_are_due:
            self._hints_are_due = True
            self.call_next(self._draw_hints)

    def _draw_hints(self) -> None:
        self._hints_are_due = False
        if not self.pane_layout.is_attached:  # the app is ending
            return
        covered = len(self.screen_stack) > 1  # an open dialog shows its own key hints
        self.pane_layout.show_cursor(covered=covered)
        self._hints.show(Text() if covered else bars.hint_bar(self.pane_layout, self.size.width))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Stops Tab from switching panes while a dialog is open, so that the dialog gets it."""
        return action != "cycle" or len(self.screen_stack) == 1

    async def action_tell(self, name: str, action: str) -> None:
        """Runs `action` on the pane called `name`, without moving the focus.

        The name "launch" stands for the tab that Enter would run, which is Launch or Program.
        """
        layout = self.pane_layout
        await self.run_action(action, layout.runner if name == "launch" else self.panes[name])

    async def action_go(self, name: str, action: str | None = None) -> None:
        """Focuses the pane or tab called `name`, and then runs `action` on it, if given."""
        self.pane_layout.go(self.pane_layout.named(name))
        if action:
            await self.action_tell(name, action)

    async def action_show(self, name: str, action: str) -> None:
        """Runs `action` on the pane called `name`. A hidden pane is first shown and focused."""
        await (self.action_tell if self.panes[name].display else self.action_go)(name, action)

    def action_cycle_tabs(self, step: int) -> None:
        self.pane_layout.cycle_tabs(step)

    def action_open(self) -> None:
        self.push_screen(self.opener("Open", offered_targets()))

    def action_edit_source(self) -> None:
        layout = self.pane_layout
        places = compile_errors(self.state.report) or layout.active.places_to_edit
        edit_one_of(layout.active, places or layout.kernels.places_to_edit)

    def action_toggle_reruns(self) -> None:
        self.state.update(reruns=not self.state.reruns)

    def action_cycle(self, step: int) -> None:
        self.pane_layout.cycle(step)

    def action_zoom(self) -> None:
        self.pane_layout.zoom()

    def action_stop(self) -> None:
        """Stops the first of these that is active: a queued run, a kernel, the build, the program.

        The build counts only while the Kernels pane is the active pane.
        """
        layout = self.pane_layout
        if waiting := [pane for pane in (layout.launch, layout.program) if pane.waiting]:
            waiting[0].action_stop()
        elif layout.launch.running:
            layout.launch.action_stop()
        elif self.state.building and layout.active is layout.kernels:
            self._updates.live.stop_build()
        elif self.state.program_running:
            layout.program.action_stop()

    def action_rebuild(self) -> None:
        if not self._updates.live.rebuild():
            self.post_message(Noticed("No build command was given. O opens one."))

    def action_suspend(self) -> None:
        with self._bench.off_the_gpu():  # while suspended, we can't enforce a kernel's timeout
            session.suspend(self)

    def action_examples(self) -> None:
        self.pane_layout.launch.pick_example()
        # In these two panes, Enter would act on the row under the cursor, not on the example.
        takes_enter = self.pane_layout.active in (self.panes["device"], self.panes["kernels"])
        if takes_enter or not self.panes["launch"].display:
            self.pane_layout.go(self.panes["launch"])

    def action_program(self) -> None:
        self.pane_layout.program.action_edit()

    def action_locate(self) -> None:
        self.pane_layout.program.action_locate()
        if self.state.program_running:
            self.pane_layout.go(self.pane_layout.program)

    def action_capture(self) -> None:
        layout = self.pane_layout
        table_has_focus = layout.active is layout.kernels
        layout.captures.capture(layout.kernels.table.selected, table_has_focus=table_has_focus)

    def action_keep_capture(self) -> None:
        self.pane_layout.captures.keep()

    def action_what_if(self) -> None:
        """Opens a dialog that tries the selected kernel with other block sizes and launch bounds.

        If the user's program launched the kernel, the trials use a capture of that launch.
        """
        from cudascope.tui.panes import kernel_tools  # would delay the first frame

        kernels = self.pane_layout.kernels
        if kernels.table.selected:
            self._on_real_launch(
                partial(kernel_tools.try_register_caps, kernels, kernels.selected_row)
            )

    def action_profile(self) -> None:
        from cudascope.tui.dialogs.profiling import open_profile  # would delay the first frame

        self._on_real_launch(partial(open_profile, self.pane_layout.launch))

    def _on_real_launch(self, tool: Callable[[Launch | None], object]) -> None:
        """Calls `tool` with a captured launch of the selected kernel.

        If there is no capture yet, it runs the user's program to take one. If the kernel can't be
        captured, `tool` gets None.
        """
        state, kernel = self.state, self.pane_layout.kernels.table.selected
        use = kernel and state.program and kernel.use
        is_real = (use and (use.launches or use.refused)) or (kernel and state.capture_for(kernel))
        if kernel and is_real and state.local_gpu and not state.program_running:
            self.pane_layout.captures.with_real_launch(kernel, tool, partial(tool, None))
        else:
            tool(None)

    def action_errors(self) -> None:
        # Imported here, because it would delay the first frame.
        from cudascope.tui.dialogs.error_catalogue import ErrorCatalogue

        self.push_screen(ErrorCatalogue(self._launch_example, self.pane_layout.runner.error_code))

    def _launch_example(self, name: str) -> None:
        self.state.choose(name)
        self.call_later(self.action_go, "launch", "launch")

    def action_save_settings(self) -> None:
        try:
            self.post_message(Noticed(save_settings(self.state, self._targets)))
        except ProblemError as problem:
            self.post_message(Noticed(str(problem)))

    def action_help(self) -> None:
        self.push_screen(help_screen(self.pane_layout))

    def action_palette(self) -> None:
        self.push_screen(palette(self.pane_layout, self.state))
