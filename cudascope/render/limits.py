"""Draws the limits: the values asked for, the values that the driver granted, and their cost."""

from collections.abc import Mapping

from msgspec import Struct
from rich.text import Text

from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.model.codes import UNSUPPORTED_LIMIT
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.launches.limits import LIMITS, LimitReading, Limits, memory_cost, why_lacking
from cudascope.model.sizes import format_size


def current_value(key: str, asked: Limits, readings: Mapping[str, LimitReading]) -> int | None:
    """Returns the value that the user set for limit `key`, or else its default, or else None."""
    default = readings.get(key, LimitReading()).default
    return asked.get(key, LIMITS[key].usual_default if default is None else default)


def lacking(key: str, gpu: Gpu, reading: LimitReading) -> str | None:
    """Says why this GPU lacks the limit `key`. Returns None if the GPU supports it."""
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


class LimitsPanel(Struct, frozen=True):
    gpu: Gpu | None
    asked: Limits
    readings: Mapping[str, LimitReading]
    applied: Limits | None  # what had been asked when the readings were taken

    def rows(self, chosen: str, *, bright: bool = True) -> tuple[Text, int]:
        """Draws a row for each limit. Also returns the number of the line that `chosen` is on."""
        lines, chosen_line = [Text(f"{'asked':>21}{'granted':>12}", "dim")], 0
        for key, limit in LIMITS.items():
            value = current_value(key, self.asked, self.readings)
            shown = "default" if value is None else LIMITS[key].brief(value)
            if self._lacking(key):
                shown, value = "n/a", None
            style = "bold" if key in self.asked else ""
            cell = Text(f" {shown:>8} ", style)
            if key == chosen:
                cell = Text(f"◂{shown:>8}▸", f"{style} reverse" if bright else style)
                chosen_line = len(lines)
            lines.append(Text.assemble(f"{limit.label:<12}", cell, self._granted(key)))
            lines[-1].apply_meta({"limit": key})
            if cost := describe_cost(key, value, self.gpu):
                lines.append(Text(f"  {cost}", "dim"))
        return Text("\n", no_wrap=True).join(lines), chosen_line

    def about(self, key: str) -> Text:
        """Returns the line under the rows: the limit's purpose, or why setting it went wrong."""
        limit, reading = LIMITS[key], self._reading(key)
        if why := self._lacking(key):
            return Text(why, "yellow")
        if reading.error:
            return Text(f"Refused: {cuda_error(reading.error).label}.", "red")
        if reading.granted is not None and reading.granted != self.asked.get(key, reading.granted):
            granted, wanted = limit.format(reading.granted), limit.format(self.asked[key])
            return Text(f"Asked for {wanted}; the driver granted {granted}.", "yellow")
        return Text(limit.about, "dim")

    def _lacking(self, key: str) -> str | None:
        return lacking(key, self.gpu, self.readings.get(key, LimitReading())) if self.gpu else None

    def _reading(self, key: str) -> LimitReading:
        """Returns the driver's last answer for a limit, or a blank one if it was edited since."""
        current = self.applied is not None and self.applied.get(key) == self.asked.get(key)
        return self.readings.get(key, LimitReading()) if current else LimitReading()

    def _granted(self, key: str) -> Text:
        reading = self._reading(key)
        if reading.error and not self._lacking(key):
            return Text(f"{f'✗ {reading.error}':>11}", "bold red")
        return Text("" if reading.granted is None else f"{LIMITS[key].brief(reading.granted):>11}")
