"""Defines the key bindings that panes share, and how keys are named on the screen."""

from collections.abc import Iterable, Iterator

from textual.binding import Binding, BindingType
from textual.keys import format_key

_NAMES = {
    **{"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "Esc", "enter": "Enter"},
    **{"pageup": "PgUp", "pagedown": "PgDn", "space": "Space", "tab": "Tab", "shift": "Shift"},
    **{"home": "Home", "end": "End", "ctrl": "Ctrl"},
}


def _key(keys: str, action: str, hint: str, meaning: str) -> Binding:
    """Makes a key binding. `hint` labels it in the hint bar, and `meaning` describes it in help.

    With an empty `hint`, the key is left out of the hint bar.
    """
    return Binding(keys, action, hint or meaning, show=bool(hint), tooltip=meaning)


GLOBAL_BINDINGS: list[BindingType] = [
    _key("enter", "show('launch', 'launch')", "launch", "launch the kernel, or run the program"),
    _key("f", "show('launch', 'fix')", "fix", "apply a fix that keeps the results, and rerun"),
    _key("F", "show('launch', 'choose_fix')", "", "choose among the fixes"),
    _key("escape", "stop", "stop", "stop the kernel, the program or the build"),
    _key("E", "edit_source", "editor", "open $EDITOR at the error, the fault or the kernel"),
    _key("A", "toggle_reruns", "auto-rerun", "rerun after each good build, or stop doing so"),
    _key("O", "open", "open", "open a build, a file or an example"),
    _key("x", "examples", "examples", "pick an example"),
    _key("t", "show('launch', 'tune')", "tune", "tune: find the limits that the code needs"),
    _key(
        "T",
        "tell('kernels', 'tool(\"find_largest_value\")')",
        "",
        "find the largest value of an argument that passes",
    ),
    _key("L", "locate", "locate", "locate: rerun the program to find the line where it faulted"),
    _key("C", "capture", "capture", "capture a launch of the program, to replay it in Launch"),
    _key("N", "profile", "profile", "profile the kernel's real launch with Nsight Compute"),
    _key("D", "tell('kernels', 'tool(\"show_sass\")')", "SASS", "show the SASS beside its source"),
    _key("y", "tell('launch', 'copy')", "copy", "copy the fix, as code for your program"),
    _key("b", "tell('kernels', 'block')", "block", "set the block size"),
    _key("g", "go('device', 'browse')", "GPU", "pick a GPU from the catalogue"),
    _key("P", "program", "program", "run your own program with these limits"),
    _key("e", "errors", "errors", "explain an error code, or a pasted log"),
    _key("W", "save_settings", "", "write limits, flags and commands to cudascope.toml"),
    _key("R", "rebuild", "", "rerun the build command"),
    _key("d", "tell('device', 'next_device')", "", "switch to the next GPU in this machine"),
    *(
        _key(str(number), f"go('{name.lower()}')", "", f"go to {name}")
        for number, name in enumerate(("Device", "Kernels", "Limits", "Launch"), 1)
    ),
    Binding("right_square_bracket", "cycle_tabs(1)", "tabs", key_display="[ ]", tooltip="next tab"),
    _key("left_square_bracket", "cycle_tabs(-1)", "", "previous tab"),
    Binding("tab", "cycle(1)", "next pane", show=False, priority=True),
    Binding("shift+tab", "cycle(-1)", "previous pane", show=False, priority=True),
    _key("z", "zoom", "zoom", "zoom the pane, or show all four again"),
    _key("colon,ctrl+p", "palette", "commands", "search for a command by name"),
    _key("question_mark", "help", "help", "list all keys"),
    _key("q", "quit", "quit", "quit"),
    Binding("ctrl+z", "suspend", "stop the kernel, and suspend", show=False, priority=True),
    Binding("ctrl+c", "quit", show=False, priority=True),
]


def moves(action: str, what: str) -> list[BindingType]:
    """Returns bindings for the arrow and paging keys, which call `action(rows, pages)`.

    `what` is the verb that help shows for the arrows, such as "move" or "scroll".
    """
    return [
        Binding("up,k", f"{action}(-1)", f"{what} up", show=False),
        Binding("down,j", f"{action}(1)", f"{what} down", show=False),
        Binding("pageup", f"{action}(0, -1)", "page up", show=False),
        Binding("pagedown", f"{action}(0, 1)", "page down", show=False),
        Binding("home", f"{action}(0, -1_000_000)", "to the top", show=False),
        Binding("end", f"{action}(0, 1_000_000)", "to the end", show=False),
    ]


def key_name(key: str) -> str:
    return "+".join(_NAMES.get(part) or format_key(part) for part in key.split("+"))


def key_names(binding: Binding) -> str:
    return " ".join(map(key_name, binding.key.split(",")))


def meaning(binding: Binding) -> str:
    return binding.tooltip or binding.description


def documented(bindings: Iterable[BindingType]) -> Iterator[Binding]:
    """Yields the bindings that the help screen lists: those with a description."""
    return (each for each in bindings if isinstance(each, Binding) and each.description)
