"""Turns a log, whole or as it grows, into a report."""

import re

from msgspec.structs import replace

from cudascope.model.kernels.kernel import Callee, Diagnostic, Kernel, Report
from cudascope.readers.log.cuobjdump import CuobjdumpReader
from cudascope.readers.log.diagnostics import (
    MAX_MESSAGE_LENGTH,
    DiagnosticList,
    find_source_message,
    is_noteworthy,
    tool_diagnostic,
    unsized_stack,
)
from cudascope.readers.log.headers import Message, split_cut_header, split_messages
from cudascope.readers.log.lines import MAX_LINE_LENGTH, LineBuffer, without_prefix
from cudascope.readers.log.linker import LinkerReader
from cudascope.readers.log.ptxas import FunctionKey, PtxasReader
from cudascope.readers.log.resources import STATEMENT_START, ResourceReader
from cudascope.readers.log.table import LoggedKernels, SymbolsAhead
from cudascope.readers.log.trails import TRAIL_KEYWORDS
from cudascope.readers.log.wrapping import Unwrapper
from cudascope.readers.untied_spills import untied_spills

# A line matters only if it has one of these words, or continues a line that does. Searching for the
# words is a fast way to skip other text.
_KEYWORDS = (
    *("ptxas", "nvlink", "info ", "rror", "warn", "Warning", "fatal", " bytes ", " registers"),
    *("Function ", "Compiling entry", "Compile time", "arch = ", "REG:"),
    *TRAIL_KEYWORDS,
)
_NVCC = re.compile(r"nvcc\b")
_RDC_FLAG = re.compile(r" (?:-dc|--device-c|(?:-rdc|--relocatable-device-code)[= ]true)(?!\S)")
_LONGEST_COMMAND = len("nvcc") + 8000
_MAX_WRAPPED_LINES = 4
_REST_OF_A_NUMBER = re.compile(r"[0-9]+(?:[ ',]|$)")
_MSBUILD_PROJECT = re.compile(r" \[[^\[\]]{1,500}proj\]$")


class LogParser:
    """Picks kernels' figures and compiler messages out of a log, and ignores any other text.

    It understands nvcc, ptxas, nvlink, NVRTC, nvJitLink and cuobjdump. `arch` is the architecture
    to assume where the log names none.
    """

    def __init__(self, arch: str | None = None) -> None:
        self._lines = LineBuffer()
        self._unwrapper = Unwrapper()
        self._table = LoggedKernels()
        self._ptxas = PtxasReader(self._table, arch)
        self._resources = ResourceReader(self._ptxas, LinkerReader(self._table, arch))
        self._cuobjdump = CuobjdumpReader(self._table, arch)
        self._diagnostics = DiagnosticList()
        self._unsized_stacks = SymbolsAhead(self._table)
        self._echoes_rdc = False
        # Unfinished text that the next line may continue.
        self._cut_header = ""
        self._statement: tuple[str, str] | None = None
        self._wrapped_lines = 0
        self._message: Message | None = None

    @classmethod
    def of(cls, text: str, arch: str | None = None) -> "LogParser":
        """Parses a whole log, and returns the parser that holds the results."""
        parser = cls(arch)
        parser.feed(text)
        parser.finish()
        return parser

    @property
    def functions(self) -> dict[FunctionKey, Callee]:
        """Returns every device function's figures, in a new dict keyed by (symbol, architecture).

        For a file with no kernels, ptxas prints no architecture, so the parser's default is used.
        """
        return self._ptxas.functions()

    @property
    def may_need_a_link(self) -> bool:
        """Whether the log seems to come from an -rdc build, where the link may change the figures.

        A -G build can also give True, because its ptxas output looks the same.
        """
        return self._echoes_rdc or self._ptxas.has_separate_functions

    def feed(self, text: str) -> None:
        """Parses the next piece of the log.

        The last line may be incomplete or wrapped, so it is held until the next `feed` or `finish`.
        """
        for block in self._lines.blocks(text):
            self._read_block(self._unwrapper.take(block))

    def finish(self) -> None:
        """Parses the text that `feed` held back, as if the log ended here.

        `feed` may still be called afterwards.
        """
        self.feed("\n")
        self._read_block(self._unwrapper.release())
        self._cut_header = ""
        self._end_statement()
        self._end_message()

    def report(self) -> Report:
        """Returns the kernels and diagnostics read so far.

        A kernel that was logged with several different sets of figures gets a row for each.
        """
        unfinished = tool_diagnostic(self._message) if self._message else None
        unsized = {*self._unsized_stacks, unsized_stack(self._message)} - {None}
        kernels = [
            replace(each, stack_undetermined=True, cumulative_stack=None)
            if each.symbol in unsized
            else each
            for each in self._table.with_replaced(self._ptxas.kernels())
        ]
        diagnostics = self._diagnostics.listed(unfinished)
        if untied := self._untied_spills(kernels):
            diagnostics += untied
            kernels = [replace(kernel, callees_apart=True) for kernel in kernels]
        if self._lines.dropped:
            note = f"cudascope: overlong lines skipped: {self._lines.dropped:,}"
            why = f"A line of more than {MAX_LINE_LENGTH:,} characters is not read."
            diagnostics.append(Diagnostic("warning", note, why, hides_kernels=True))
        return Report(tuple(kernels), tuple(diagnostics))

    def _untied_spills(self, kernels: list[Kernel]) -> list[Diagnostic]:
        spilling = {each.symbol: each for each in self.functions.values() if each.spill_stores}
        for kernel in kernels if spilling else ():
            for symbol in (kernel.symbol, *(callee.symbol for callee in kernel.callees)):
                spilling.pop(symbol or "", None)
        return untied_spills(spilling.values())

    def _may_continue(self) -> bool:
        return bool(self._statement or self._message or self._cut_header)

    def _read_block(self, block: str) -> None:
        if "nvcc" in block and not self._echoes_rdc:
            self._echoes_rdc = _has_rdc_command(block)
        keywords = [word for word in _KEYWORDS if word in block]
        if not keywords and not self._may_continue():
            return
        for line in block.split("\n"):
            for word in keywords:
                if word in line:
                    break
            else:
                if not self._may_continue():
                    continue
            self._read_line(line)

    def _read_line(self, line: str) -> None:
        line = line.rstrip()
        if not line:
            return
        if line.endswith("proj]"):
            line = _MSBUILD_PROJECT.sub("", line)
        if self._cut_header and (rest := without_prefix(line)).startswith(("info", ":", ". ")):
            line = f"{self._cut_header} {rest}"
        line, self._cut_header = split_cut_header(line)
        before, messages = split_messages(line)
        if not messages:
            self._read_headerless(line)
            return
        if self._statement:
            self._continue_statement(without_prefix(before).rstrip())
        elif " bytes stack" in before:
            self._read_headerless(before.rstrip())
        for message in messages:
            self._end_statement()
            self._end_message()
            if is_noteworthy(message):
                self._message = message
            else:
                self._statement = self._resources.read(message.header, message.text, final=False)

    def _read_headerless(self, line: str) -> None:
        """Reads a line that lacks a header such as `ptxas info :`.

        It may be the rest of the previous line, a compile error, or figures on their own.
        """
        text = without_prefix(line)
        start = STATEMENT_START.search(text)
        if self._message and not start and _is_indented_under(self._message, line):
            if len(self._message.text) < MAX_MESSAGE_LENGTH:
                self._message.text += f" {text}"
            return
        if self._message and self._message.text[-1:].isdigit() and _REST_OF_A_NUMBER.match(line):
            self._message.text += "" if start else line  # a terminal wrapped it mid-number
        self._end_message()
        if ("rror" in text or "arning" in text) and (found := find_source_message(text)):
            self._end_statement()
            self._diagnostics.add_from_source(text, found)
        elif self._statement and not (start and start.start() == 0 and self._statement[1]):
            self._continue_statement(text)
        elif start:
            self._end_statement()
            self._statement = self._resources.read("", text[start.start() :], final=False)
        else:
            self._diagnostics.add_trail(text)
            self._cuobjdump.read(text)

    def _continue_statement(self, rest: str) -> None:
        if self._statement and rest:
            header, text = self._statement
            self._wrapped_lines += 1
            final = self._wrapped_lines >= _MAX_WRAPPED_LINES
            self._statement = self._resources.read(header, f"{text} {rest}".lstrip(), final)
            if self._statement is None:
                self._wrapped_lines = 0

    def _end_statement(self) -> None:
        if self._statement:
            self._resources.read(*self._statement, final=True)
            self._statement, self._wrapped_lines = None, 0

    def _end_message(self) -> None:
        if self._message:
            self._diagnostics.add_from_tool(self._message)
            if symbol := unsized_stack(self._message):
                self._unsized_stacks.add(symbol)
            self._message = None


def _has_rdc_command(block: str) -> bool:
    """Whether the text has an nvcc command with -rdc or -dc."""
    # Finding the flags first is faster: they are rare, and a line may repeat "nvcc" many times.
    for flag in _RDC_FLAG.finditer(block):
        earliest = max(0, flag.start() - _LONGEST_COMMAND)
        start = max(earliest, block.rfind("\n", earliest, flag.start()))
        if _NVCC.search(block, start, flag.end()):
            return True
    return False


def _is_indented_under(message: Message, line: str) -> bool:
    """Whether `line` continues `message`, judging by its indent."""
    # Allow one character either way, because the prefixes that build tools add vary in width.
    return line[message.column + 1 : message.column + len(message.header) - 1].isspace()
