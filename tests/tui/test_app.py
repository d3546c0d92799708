from cudascope.actions.report.targets import Targets
from cudascope.tui.initial_state import open_app
from cudascope.tui.keys import documented, meaning
from cudascope.tui.panes.pane import Scroller
from cudascope.tui.panes.program import ProgramPane
from tests.tui.driving import drives, opened


@drives
async def test_a_small_terminal_shows_one_pane_behind_tabs(bench):
    async with opened(bench, gpu="h100", size=(80, 24)) as user:
        await user.sees("[4 Launch]")
        await user.press("tab")
        await user.sees("[1 Device]")
        assert [pane.display for pane in user.app.panes.values()] == [True, False, False, False]
        await user.pilot.resize_terminal(120, 40)
        await user.until(lambda: all(pane.display for pane in user.app.panes.values()))
        await user.press("z")
        assert sum(pane.display for pane in user.app.panes.values()) == 1


@drives
async def test_help_lists_every_binding(bench):
    async with opened(bench, gpu="h100", size=(140, 120)) as user:
        await user.press("question_mark")
        await user.sees("Anywhere")
        for node in (user.app, *user.app.panes.values()):
            for binding in documented(node.BINDINGS):
                assert user.reads(meaning(binding))


@drives
async def test_the_palette_runs_another_panes_action(bench):
    async with opened(bench, gpu="h100") as user:
        await user.press("colon")
        await user.enters("double")
        await user.until(lambda: user.app.state.limits == {"stack": 2048})


@drives
async def test_the_source_can_be_viewed(bench):
    async with opened(bench, "nesting", gpu="h100") as user:
        await user.press("s")
        await user.sees("__global__ void nest(")


@drives
async def test_hints_that_come_due_as_the_panes_go_are_dropped(bench):
    async with opened(bench, gpu="h100") as user:
        await user.built()
        await user.sees("Predicted", "launch")
        await user.app.pane_layout.remove()
        user.app.screen.refresh_bindings()
        await user.pilot.pause(0.05)
        assert user.app.return_code is None


@drives
async def test_quitting_while_the_later_panes_are_mounted_is_clean(bench, monkeypatch):
    compose = ProgramPane.compose
    monkeypatch.setattr(ProgramPane, "compose", lambda pane: pane.app.exit() or compose(pane))
    app = open_app(bench, Targets(()))
    await app.run_async(headless=True)
    assert app.return_code == 0


@drives
async def test_quitting_while_a_pane_is_half_mounted_is_clean(bench, monkeypatch):
    def compose(scroller):
        if isinstance(scroller.parent, ProgramPane):
            scroller.app.exit()
        return ()

    monkeypatch.setattr(Scroller, "compose", compose)
    app = open_app(bench, Targets(()))
    await app.run_async(headless=True)
    assert app.return_code == 0
