"""Captures the program's launches for the Launch tab, and replays them with edited code."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.launch.captured import capture_of, launch_of_capture
from cudascope.actions.launch.edits import current_code, file_stamp, kernel_place
from cudascope.actions.program.capture import Wanted, culprit_launch, keep_capture, take_capture
from cudascope.actions.program.runner import Captured
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.names import bare_name, fit_name, short_name
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.launches.program import join_command
from cudascope.model.problems import BadInputError, ProblemError, stop_if_cancelled
from cudascope.tui.dialogs.prompt import Prompt
from cudascope.tui.latest_task import LatestTask
from cudascope.tui.panes.launch import LaunchPane
from cudascope.tui.panes.program import ProgramPane
from cudascope.tui.runs import KnownCapture
from cudascope.tui.state_changes import Changed

_LOOK_SECONDS = 0.25


class Captures:
    """Joins the Program tab, which takes captures, to the Launch tab, which replays them."""

    def __init__(self, program: ProgramPane, launch: LaunchPane) -> None:
        self._program, self._launch = program, launch
        self._state, self._bench = launch.state, launch.bench
        self._files_made = 0
        self._wanted: dict[str, Wanted] = {}  # how each capture was asked for, by its launch's name
        self._stamps: dict[str, object] = {}
        self._watcher = launch.set_interval(_LOOK_SECONDS, self._look_for_a_save, pause=True)
        self._state.listeners.append(self._state_changed)
        launch.bring_code_up_to_date = self._with_current_code

    def capture(self, selected: Kernel | None, *, table_has_focus: bool) -> None:
        """Runs the user's program to capture one launch.

        The first choice is to retake the Launch tab's capture, if its kernel's parameters have
        changed. Next is a launch that failed in the last run, and then a launch of the `selected`
        kernel. If the kernel table has the focus, the `selected` kernel comes first.
        """
        state = self._state
        process = state.program_result and state.program_result.run.leader
        culprit = culprit_launch(process, Path()) if process else None
        if state.program is None:
            self._launch.tell("Press P to name the program that launches this kernel.")
        elif (
            self._launch.has_stale_capture and not table_has_focus and state.chosen in self._wanted
        ):
            again = self._wanted[state.chosen]
            self._take(replace(again, kernel=short_name(again.kernel)), self._show)
        elif culprit and not (table_has_focus and selected and selected.symbol != culprit.kernel):
            # Prefer the failed launch, unless the user has selected another kernel in the table.
            self._take(culprit, self._show)
        elif selected and selected.symbol:
            self._ask_which(selected)
        else:
            self._launch.tell("Pick a kernel in pane 2 to capture.")

    def with_real_launch(
        self, kernel: Kernel, proceed: Callable[[Launch], object], otherwise: Callable[[], object]
    ) -> None:
        """Calls `proceed` with a captured launch of `kernel`.

        If there is no capture yet, it runs the program to take one. If that fails, it calls
        `otherwise`.
        """
        if launch := self._state.capture_for(kernel):
            self._state.choose(launch.name)
            self._with_current_code(lambda: proceed(self._state.launch or launch))
        else:
            wanted = Wanted(kernel=kernel.symbol or "", path=Path())
            self._take(
                wanted, partial(self.with_real_launch, kernel, proceed, otherwise), otherwise
            )

    def keep(self) -> None:
        """Asks for a path, and saves a permanent copy of the capture that the Launch tab shows."""
        launch = self._state.launch
        if not (launch and launch.capture and (capture := capture_of(launch))):
            self._launch.tell("K saves a capture. Press C on a launched kernel to take one.")
            return
        temporary = Path(launch.capture)

        def accept(text: str) -> None:
            if not text.strip():
                raise BadInputError("it needs a file's name")
            path = Path(text.strip()).expanduser()
            saved = f"Saved. To replay it: cudascope launch {join_command([str(path)])}"
            LatestTask(self._launch).submit(
                partial(keep_capture, temporary, path),
                lambda _: self._launch.tell(saved),
                self._launch.tell,
            )

        name = f"{bare_name(capture.symbol)}.capture"
        hint = "It holds your program's data, so only you can read the file."
        self._launch.app.push_screen(Prompt("Save the capture as", name, accept, hint))

    def _ask_which(self, kernel: Kernel) -> None:
        wanted = Wanted(kernel=kernel.symbol or "", path=Path())
        launches = kernel.use.launches if kernel.use else 1
        if launches <= 1:
            self._take(wanted, self._show)
            return

        def accept(text: str) -> None:
            digits = text.strip().replace(",", "")
            if not (digits.isdecimal() and len(digits) < 19 and 1 <= int(digits) <= launches):
                raise BadInputError(f"give a number from 1 to {launches:,}")
            self._launch.app.call_later(self._take, replace(wanted, nth=int(digits)), self._show)

        heading = f"Capture which launch of {kernel.title or fit_name(kernel.symbol, 40)}?"
        hint = f"1 to {launches:,}. The program runs again, as far as that launch."
        if kernel.use and len(kernel.use.shapes) > 1:
            hint += " Their shapes differ."
        self._launch.app.push_screen(Prompt(heading, "1", accept, hint))

    def _take(
        self,
        wanted: Wanted,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        """Runs the program to capture the `wanted` launch, and opens the capture in the Launch tab.

        It calls `then()` on success, and `otherwise()` on failure.
        """

        def taken(launch: Launch, place: Place | None, version: int) -> None:
            capture, state = capture_of(launch), self._state
            assert capture is not None
            name = f"{capture.name}, launch {capture.launch:,}"
            earlier = [n for n, each in state.captures.items() if each.is_of(capture.symbol)]
            self._wanted[name] = wanted
            state.choose_capture(
                replace(launch, name=name, defined_in=place and place.file),
                KnownCapture(capture.symbol, version, place),
                replacing=earlier,
            )
            self._delete_unused_files()
            then()

        self._run_program(wanted, "to capture", taken, otherwise)

    def _run_program(
        self,
        wanted: Wanted,
        purpose: str,
        done: Callable[[Launch, Place | None, int], None],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        state, bench = self._state, self._bench

        def failed(problem: ProblemError) -> None:
            self._launch.tell(problem)
            otherwise()

        def start() -> None:
            assert state.program is not None
            program, limits, version = state.program, state.limits, state.code_version
            self._files_made += 1
            path = Path(bench.scratch.name, f"{self._files_made}.capture")
            rows = [row for row in state.report.kernels if _is_namesake(row, wanted.kernel)]
            known = next(filter(None, (row.build.defined_at for row in rows)), None)
            asked = replace(wanted, path=path, sources=(Path(known.file),) if known else ())

            def work() -> Callable[[], None]:
                try:
                    take_capture(bench, program, limits, Captured(), asked)
                except ProblemError as problem:
                    stop_if_cancelled()
                    return partial(failed, problem)
                launch = launch_of_capture(str(path))
                return partial(done, launch, known or kernel_place(launch), version)

            self._program.run_for(f"{purpose} {fit_name(wanted.kernel, 40)}", work)

        self._program.when_idle(lambda _: self._program.confirm_memory_use(start))

    def _show(self) -> None:
        self._launch.app.call_later(self._launch.app.run_action, "go('launch')")

    def _delete_unused_files(self) -> None:
        launches = self._state.launches.values()
        used = {path for each in launches for path in (each.capture, each.source.path)}
        for path in Path(self._bench.scratch.name).glob("*.capture"):
            if str(path) not in used:
                path.unlink()

    def _with_current_code(self, proceed: Callable[[], object]) -> None:
        """Gives the Launch tab's capture the kernel's latest code, and then calls `proceed`.

        If the capture is out of date and no file has the new code, as with Triton, it reruns the
        program to get the code.
        """
        state, launch = self._state, self._state.launch
        here = state.captures.get(launch.name) if launch else None
        is_current = here is None or here.code_version in (None, state.code_version)
        if is_current or not (launch and here and state.program) or self._source_for(launch):
            proceed()
            return

        def fetched(fresh: Launch, place: Place | None, version: int) -> None:
            if now := state.launches.get(launch.name):
                with_code = replace(now, source=fresh.source, shape=fresh.shape)
                state.choose_capture(with_code, KnownCapture(here.symbol, version, place), [])
                self._delete_unused_files()
                proceed()

        self._run_program(self._wanted[launch.name], "for the new code of", fetched)

    def _source_for(self, launch: Launch) -> Source | None:
        state = self._state
        return current_code(launch, state.report.kernels, state.sources, state.program)

    def _state_changed(self, changed: Changed) -> None:
        if changed.any_of("code_version", "finished_reports"):
            self.follow_edits()
        if changed.any_of("code_version"):
            self._launch.replay_after_a_save()

    def follow_edits(self) -> None:
        """Makes the Launch tab replay its capture with the kernel's current source code.

        The captured code stays in use until the source is edited or rebuilt.
        """
        state = self._state
        self._update_polling()
        if (launch := state.launch) is None or launch.capture is None:
            return
        with suppress(ProblemError):  # the Launch tab says why the capture can't be read
            self._use_source(launch)

    def _use_source(self, launch: Launch) -> None:
        state = self._state
        here = state.captures.get(launch.name)
        is_edited = here is None or here.code_version != state.code_version
        if is_edited and (source := self._source_for(launch)):
            own = replace(state.launches[launch.name], source=source)
            if own != state.launches[launch.name]:
                state.update(launches=state.launches | {launch.name: own})

    def _update_polling(self) -> None:
        """Starts or stops polling the captured kernel's source file for saves."""
        state = self._state
        file = None
        if here := state.captures.get(state.chosen or ""):
            built = (row for row in state.report.kernels if row.build.source)
            own = [row for row in built if _is_namesake(row, here.symbol)]
            places = filter(None, [here.place, *(row.build.defined_at for row in own)])
            # Poll only if the build's watcher would miss a save: during a build, or if the build
            # doesn't compile this kernel.
            if state.building or not own:
                file = next((place.file for place in places), None)
        self._stamps = {file: file_stamp(file)} if file else {}
        (self._watcher.resume if file else self._watcher.pause)()

    def _look_for_a_save(self) -> None:
        if any(file_stamp(file) not in (stamp, None) for file, stamp in self._stamps.items()):
            self._state.note_edit()


def _is_namesake(row: Kernel, name: str) -> bool:
    return row.symbol == name or short_name(row.symbol) == short_name(name)
