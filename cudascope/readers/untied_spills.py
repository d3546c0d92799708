"""Builds the report's notes about device functions that spill but have no known caller."""

from collections.abc import Iterable
from itertools import islice

from cudascope.model.kernels.kernel import Callee, Diagnostic
from cudascope.model.kernels.names import short_name

_MOST_UNTIED = 20


def untied_spills(functions: Iterable[Callee]) -> list[Diagnostic]:
    return [
        Diagnostic(
            "info",
            f"the device function {short_name(each.symbol)} "
            + (f"spills {each.spill_stores:,} bytes" if each.spill_stores else "may spill"),
            "Under -rdc or -G, only the linked code says which kernels call it.",
            each.symbol,
            kind="untied-spills",
        )
        for each in islice(functions, _MOST_UNTIED)
    ]
