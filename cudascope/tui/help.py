"""Builds the help screen and the command palette from the app's and the panes' key bindings."""

from functools import partial

from rich.table import Table
from rich.text import Text
from textual.dom import DOMNode

from cudascope.tui.dialogs.picker import Picker
from cudascope.tui.dialogs.viewer import Viewer
from cudascope.tui.keys import documented, key_names, meaning
from cudascope.tui.panes.pane import Pane
from cudascope.tui.state import State
from cudascope.tui.widgets.pane_layout import PaneLayout


def _sections(layout: PaneLayout) -> list[tuple[str, DOMNode]]:
    """Returns a (title, widget) pair for each section of the help screen.

    Each section lists its widget's keys. The active pane's section comes first.
    """
    others = [(pane.LABEL, pane) for pane in layout.all_panes if pane is not layout.active]
    return [(layout.active.LABEL, layout.active), ("Anywhere", layout.app), *others]


def help_screen(layout: PaneLayout) -> Viewer:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold cyan", justify="right", no_wrap=True)
    table.add_column()
    for title, node in _sections(layout):
        table.add_row("", Text(title, "bold underline"))
        if isinstance(node, Pane):
            table.add_row("", Text(node.ABOUT, "dim"))
        for binding in documented(node.BINDINGS):
            table.add_row(Text(key_names(binding)), Text(meaning(binding)))
        table.add_row()
    return Viewer("Keys", table)


def palette(layout: PaneLayout, state: State) -> Picker:
    def run(node: DOMNode, action: str) -> None:
        if node is layout.program and state.program is None:
            action = "edit"
        elif isinstance(node, Pane):
            layout.go(node)
        layout.app.call_later(layout.app.run_action, action, node)

    choices = [
        (
            Text.assemble(f"{meaning(binding):<50} ", (f"{title:<9} {key_names(binding)}", "dim")),
            partial(run, node, binding.action),
        )
        for title, node in _sections(layout)
        for binding in documented(node.BINDINGS)
    ]
    return Picker("Commands", choices)
