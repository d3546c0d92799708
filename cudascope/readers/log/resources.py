"""Recognises the lines in which ptxas and the linkers report registers, stack and memory.

In this package, such a line is called a "statement". A terminal may wrap one over several lines.
"""

import re

from cudascope.readers.log.figures import read_frame, read_usage
from cudascope.readers.log.linker import LinkerReader
from cudascope.readers.log.ptxas import PtxasReader

# How a statement starts, for lines that have no `ptxas info :` before it.
STATEMENT_START = re.compile(
    r"(?<![\w.,+])(?:[0-9]{1,15} bytes (?:stack|gmem)|Compiling entry function"
    r"|Function properties for|[Uu]sed [0-9]{1,15} registers|Compile time =)"
)

_ARCH = r"(?:sm|compute)_[0-9]{2,3}[a-z]?"
_ENTRY = re.compile(rf"Compiling entry function ['‘`\"](.+)['’\"] for ['‘`\"]({_ARCH})['’\"]")
_ENTRY_WITHOUT_ARCH = re.compile(r"Compiling entry function ['‘`\"]([^'’\"]+)['’\"]")
_LINKED_PROPERTIES = re.compile(r"Function properties for ['‘`\"](.+)['’\"]")
_PROPERTIES = "Function properties for "
_REFLOWED_FRAME = re.compile(r" (?=[0-9]{1,15}(?: bytes|$))")
_GLOBAL_MEMORY = re.compile(r"[0-9]{1,15} bytes gmem")
_TARGET = re.compile(rf"\(target: ({_ARCH})\)")


class ResourceReader:
    def __init__(self, ptxas: PtxasReader, linker: LinkerReader) -> None:
        self._ptxas = ptxas
        self._linker = linker

    def read(self, header: str, text: str, final: bool) -> tuple[str, str] | None:
        """Records the figures in a line such as "ptxas info : Used 32 registers".

        Returns (header, text) if the line is unrecognised or looks cut short, so that the caller
        can append the next line and try again. Otherwise returns None. Set `final` when no more
        text will come.
        """
        line = header + text
        if text[:1].isdigit():
            if frame := read_frame(text):
                if frame.spill_loads is None and not final:
                    return header, text
                self._ptxas.frame(frame, line if header else f"    {text}")
                return None
            if _GLOBAL_MEMORY.match(text):
                self._ptxas.begin_unit()
                return None
        elif text.startswith(_PROPERTIES):
            return self._properties(header, text, final)
        elif text.startswith("Compile time"):
            self._ptxas.compile_time()
            return None
        elif entry := _ENTRY.match(text):
            self._ptxas.entry(entry[1], entry[2], line)
            return None
        elif usage := read_usage(text):
            if usage.cut_short and not final:
                return header, text
            if text.startswith("used") and "ptxas" not in header:
                self._ptxas.end_callees()
                self._linker.usage(usage, _target(text), line)
            else:
                self._ptxas.usage(usage, line)
            return None
        elif final and (entry := _ENTRY_WITHOUT_ARCH.match(text)):
            self._ptxas.entry(entry[1], None, line)
        return None if final else (header, text)

    def _properties(self, header: str, text: str, final: bool) -> tuple[str, str] | None:
        if linked := _LINKED_PROPERTIES.match(text):
            self._ptxas.end_callees()
            self._linker.properties(linked[1], _target(text), header + text)
            return None
        symbol, frame = text[len(_PROPERTIES) :], None
        if " " in symbol:
            if gap := _REFLOWED_FRAME.search(symbol):
                symbol, frame = symbol[: gap.start()], symbol[gap.end() :]
            if symbol.startswith("_Z"):  # a mangled name has no spaces, so drop any text after it
                symbol = symbol.partition(" ")[0]
        self._ptxas.properties(symbol, header + _PROPERTIES + symbol)
        return None if frame is None else self.read("", frame, final)


def _target(text: str) -> str | None:
    match = _TARGET.search(text)
    return match[1] if match else None
