"""The dialog that profiles a launch with Nsight Compute."""

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from cudascope.actions.launch.edits import current_code
from cudascope.actions.launch.predict import Prediction, predict
from cudascope.actions.launch.profile import profile_launch
from cudascope.model.kernels.kernel import Place
from cudascope.model.launches.launch import Launch
from cudascope.model.launches.profile import Profile
from cudascope.render.launch.profile import render_profile
from cudascope.tui.dialogs.task import Show, Task
from cudascope.tui.editor import edit_one_of
from cudascope.tui.panes.pane import Pane
from cudascope.tui.runs import short_title

_Profiled = tuple[Prediction, Profile]


def open_profile(pane: Pane, launch: Launch | None = None) -> None:
    """Opens a dialog that profiles `launch` with Nsight Compute.

    If `launch` is None, it profiles the launch that the Launch tab shows.
    """
    state = pane.state
    chosen, gpu = launch or state.launch, state.local_gpu
    if chosen is None or gpu is None:
        pane.tell(state.why_no_launch if chosen else "Pick a kernel in pane 2 to profile.")
        return
    if code := current_code(chosen, state.report.kernels, state.sources, state.program):
        # Build a captured kernel from its source, so that the profile can name source lines.
        chosen = replace(chosen, source=code)

    def work(show: Show) -> _Profiled:
        show(Text("… running Nsight Compute; Esc cancels", "yellow"))
        ready = predict(pane.bench, chosen, gpu)
        return ready, profile_launch(pane.bench, ready)

    def edit(result: _Profiled) -> None:
        task.dismiss()
        edit_one_of(pane, _hot_lines(result))

    task = Task(
        f"Profile: {short_title(chosen)}",
        work,
        _render,
        {"E e": ("opens $EDITOR at a hot line", edit)},
        lambda result: bool(_hot_lines(result)),
    )
    pane.confirm_memory_use(lambda: pane.app.push_screen(task))


def _hot_lines(result: _Profiled) -> dict[Place, str]:
    lines = (each.source for each in result[1].hottest)
    return {Place(each.file, each.line): each.text for each in lines if each and each.text}


def _render(result: _Profiled) -> RenderableType:
    ready, profile = result
    if not (assumed := ready.binding.assumed):
        return render_profile(profile)
    warning = f"Assumed: {', '.join(assumed)}. Run your program first, to profile its real launch."
    return Group(Text(warning, "yellow"), render_profile(profile))
