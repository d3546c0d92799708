"""Draws the CUDA limits, with each one's value, its memory cost and how much a run used."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from rich.text import Text

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.codes import UNSUPPORTED_LIMIT
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.limit_use import LimitUse, LimitUses
from cudascope.model.launches.limits import LIMITS, LimitReading, Limits, memory_cost, why_lacking
from cudascope.model.sizes import format_size
from cudascope.render.charts import bar
from cudascope.render.words import counted

_GAUGE_WIDTH = 10
_BOUNDS = {"exactly": "", "at most": "at most ", "over": "over "}
# For each limit: the call that uses it, the thing lost when it runs out, and a verb for the loss.
_WORDS = {
    "pending": ("grid", "grid", "dropped"),
    "heap": ("malloc", "malloc", "failed"),
    "printf_fifo": ("call", "line", "lost"),
}


def current_value(key: str, asked: Limits, readings: Mapping[str, LimitReading]) -> int | None:
    """Returns the value that the user set for the limit `key`, or else the limit's default.

    Returns None if it isn't set and the default is unknown.
    """
    default = readings.get(key, LimitReading()).default
    return asked.get(key, LIMITS[key].usual_default if default is None else default)


def lacking(key: str, gpu: Gpu, reading: LimitReading) -> str | None:
    """Says why this GPU doesn't support the limit `key`. Returns None if it does."""
    if reading.error == UNSUPPORTED_LIMIT:
        return why_lacking(key, gpu) or "The driver says that this device has no such limit."
    return why_lacking(key, gpu) if reading.granted is None else None


def describe_cost(key: str, value: int | None, gpu: Gpu | None) -> str | None:
    if value is None or gpu is None:
        return None
    cost = memory_cost(key, value, gpu)
    if cost is None:
        return f"reserves ~{format_size(value * gpu.arch.threads_per_sm)} per SM"
    if not cost:
        return None
    when = "" if key == "stack" else " on first use"
    return f"reserves ~{format_size(cost)}{when}"


def describe_use(key: str, use: LimitUse | None) -> str:
    """Says how much of limit `key` a run used, in a few words such as "none" or "ran out"."""
    if use is None:
        return "unknown"
    call, loss, lost = _WORDS.get(key, ("", "", ""))
    if use.ran_out and use.need is None:
        return f"{counted(use.lost, loss)} {lost}" if use.lost else "ran out"
    if use.refused:
        return f"{counted(use.refused, call)} refused, but not by this limit"
    if not (use.need or use.calls):
        return "none"
    if use.need is None or (use.need > (use.granted or 0) and key != "stack"):
        return f"{counted(use.calls, call)}, none {lost}"
    amount = _BOUNDS[use.bound]
    amount += LIMITS[key].brief(use.need) if LIMITS[key].is_size else counted(use.need, call)
    return f"needs {amount}" if use.ran_out else amount


def _gauge(use: LimitUse | None) -> Text:
    """Draws a bar of how much of a limit was used. It is blank if the amount is unknown."""
    if use is None:
        return Text(" " * _GAUGE_WIDTH)
    if use.ran_out:
        return Text(bar(1, _GAUGE_WIDTH).plain, "bold red")
    need = use.need if use.calls else use.need or 0
    if need is None or not use.granted or need > use.granted:
        return Text(" " * _GAUGE_WIDTH)
    return bar(need / use.granted, _GAUGE_WIDTH)


class LimitsPanel(Struct, frozen=True):
    gpu: Gpu | None
    asked: Limits
    readings: Mapping[str, LimitReading]
    applied: Limits | None  # the limits that `readings` are the answers to
    uses: LimitUses = {}  # how much of each limit the last run used
    uses_are_old: bool = False

    def rows(self, keys: Sequence[str], chosen: str | None) -> Text:
        """Draws one line for each limit in `keys`, and highlights the one whose key is `chosen`."""
        lines = []
        for key in keys:
            value = self._value(key)
            shown = "default" if value is None else LIMITS[key].brief(value)
            if self._lacking(key):
                shown, value = "n/a", None
            style = "bold" if key in self.asked else ""
            cell = Text(f" {shown:>8} ", style)
            if key == chosen:
                cell = Text(f"◂{shown:>8}▸", f"{style} reverse")
            lines.append(
                Text.assemble(f"{LIMITS[key].label:<11}", cell, " ", self._beside(key, value))
            )
            lines[-1].apply_meta({"limit": key})
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)

    def about(self, key: str) -> Text:
        """Returns a note on the purpose of the limit `key`, to show under the list of limits.

        If the GPU lacks that limit, or the driver refused or changed its value, the note says so
        instead.
        """
        limit, reading = LIMITS[key], self._reading(key)
        if why := self._lacking(key):
            return Text(why, "yellow")
        if reading.error:
            return Text(f"Refused: {cuda_error(reading.error).label}.", "red")
        if reading.granted is not None and reading.granted != self.asked.get(key, reading.granted):
            granted, wanted = limit.format(reading.granted), limit.format(self.asked[key])
            return Text(f"Asked for {wanted}; the driver granted {granted}.", "yellow")
        said = [limit.about]
        if reading.granted is not None:
            said.append(f"The driver granted {limit.brief(reading.granted)}.")
        if key in self.uses and self.uses[key] is None:
            said.append("Nothing measured its use.")
        if key in self.uses and (cost := describe_cost(key, self._value(key), self.gpu)):
            said.append(f"It {cost}.")  # the limit's row shows its use, so the cost goes here
        return Text(" ".join(said), "dim")

    def _beside(self, key: str, value: int | None) -> Text:
        """Draws the note beside a limit's value, such as its memory cost or how much a run used."""
        reading = self._reading(key)
        if reading.error and not self._lacking(key):
            return Text(f"✗ refused ({reading.error})", "bold red")
        if key in self.uses:
            return self._use(key, value)
        if value is not None and reading.granted not in (None, value):
            return Text(f"granted {LIMITS[key].format(reading.granted or 0)}", "yellow")
        return Text(describe_cost(key, value, self.gpu) or "", "dim")

    def _use(self, key: str, value: int | None) -> Text:
        use = self.uses[key]
        words, granted = describe_use(key, use), use.granted if use else self._reading(key).granted
        is_quiet = use is None or words == "none"
        if granted not in (None, value):  # the driver, the program or the user has changed it
            words += f" (limit {LIMITS[key].brief(granted or 0)})"
        if self.uses_are_old and use:
            return Text.assemble(("old".rjust(_GAUGE_WIDTH), "yellow"), " ", (words, "dim"))
        style = "bold red" if use and use.ran_out else "dim" if is_quiet else ""
        return Text.assemble(_gauge(use), " ", (words, style))

    def _value(self, key: str) -> int | None:
        value = current_value(key, self.asked, self.readings)
        return self._reading(key).granted if value is None else value

    def _lacking(self, key: str) -> str | None:
        return lacking(key, self.gpu, self.readings.get(key, LimitReading())) if self.gpu else None

    def _reading(self, key: str) -> LimitReading:
        """Returns what the driver answered when the limit `key` was last applied.

        Returns an empty reading if the user has edited the limit since then.
        """
        current = self.applied is not None and self.applied.get(key) == self.asked.get(key)
        return self.readings.get(key, LimitReading()) if current else LimitReading()
