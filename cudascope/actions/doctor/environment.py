"""Checks the installation, the cache and temporary folders, and the terminal."""

import locale
import os
import platform
import re
from importlib import metadata

from cudascope.diagnosis.health import Check
from cudascope.system.cache import Cache
from cudascope.system.scratch import why_tmpdir_is_unusable

_PACKAGES = ("cudascope", "cuda-bindings", "cuda-toolkit", "textual")
_USUAL_TERM = re.compile(
    r"(?:xterm|screen|tmux|rxvt|linux|vt\d+|alacritty|foot|dumb|unknown)"
    r"(?:[-.](?:256color|color|direct|unicode|kitty|ghostty|xterm))*"
)
_USUAL_CACHE = "~/.cache/cudascope"
_SMALLEST = (80, 24)


def installation() -> Check:
    found = [*map(_package, _PACKAGES), f"Python {platform.python_version()}"]
    system = f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}"
    return Check("install", "ok", ", ".join([*found, system]))


def _package(name: str) -> str:
    try:
        return f"{name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        return f"{name} (no version)"


def cache() -> Check:
    store, elsewhere = Cache(), "Set XDG_CACHE_HOME to another folder of your own."
    is_usual = str(store.folder) == os.path.expanduser(_USUAL_CACHE)  # noqa: PTH111
    folder = _USUAL_CACHE if is_usual else "$XDG_CACHE_HOME/cudascope"
    if (probe := store.put("doctor", b"")) is None:
        summary = f"{folder} can't be written, so the hook is compiled for every run"
        return Check("cache", "warning", summary, elsewhere)
    probe.unlink(missing_ok=True)
    if store.forbids_code():
        summary = f"{folder} is mounted noexec, so the hook is loaded from a temporary folder"
        return Check("cache", "warning", summary, elsewhere)
    return Check("cache", "ok", folder)


def temporary_folder() -> Check:
    if why := why_tmpdir_is_unusable():
        remedy = "Set TMPDIR to a folder that you can write, or nvcc fails in your own builds."
        return Check("tmpdir", "warning", f"TMPDIR can't be written ({why})", remedy)
    return Check("tmpdir", "ok", "can be written")


def terminal() -> Check:
    """Checks the terminal's type, size and encoding."""
    term, encoding = os.environ.get("TERM", "unknown"), locale.getencoding()
    # Try all three streams, since stdout is often piped to a bug report.
    descriptor = next(filter(os.isatty, (1, 2, 0)), None)
    if descriptor is None:
        remedy = "The commands work without one. For the UI, use srun --pty or ssh -t."
        return Check("terminal", "warning", f"none, {encoding}", remedy)
    columns, lines = os.get_terminal_size(descriptor)
    summary = f"{term if _USUAL_TERM.fullmatch(term) else 'other'}, {columns}x{lines}, {encoding}"
    remedies = {
        "The UI needs TERM set, for example to xterm-256color.": term in ("dumb", "unknown"),
        "The UI needs {}x{}.".format(*_SMALLEST): columns < _SMALLEST[0] or lines < _SMALLEST[1],
        "The UI draws in ASCII unless you set LC_ALL=C.UTF-8.": encoding.lower() != "utf-8",
    }
    remedy = " ".join(text for text, needed in remedies.items() if needed)
    return Check("terminal", "warning" if remedy else "ok", summary, remedy or None)
