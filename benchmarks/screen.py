"""The TUI, from a key or a save until the answer is on the terminal."""

import itertools
import os
import shlex
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.terminal import Terminal
from benchmarks.timing import CUDASCOPE, Median, Row, medians, timed, tool
from tests.replay.program import command as replayed_program

BARE = [sys.executable, "-m", "benchmarks.bare_app"]
REPLAYED = [sys.executable, "-m", "tests.replay.machine"]
MANY = 130_000


def first_frame():
    def of(*command):
        def run():
            with Terminal(*command) as terminal:
                return terminal.until("Launch")

        return run

    a, b = medians(of(*CUDASCOPE), of(*BARE), runs=11)
    yield Row("First frame", a, "a bare four-pane app", b, 1.5)


def save():
    nvcc, file, edits = tool("nvcc"), Path("edited.cu"), itertools.count()
    for count, headers in ((2, ""), (40, ""), (2, "#include <cub/cub.cuh>\n")):
        file.write_text(headers + inputs.source(count))
        with Terminal(*CUDASCOPE, file, "--gpu", "sm_90") as terminal:
            terminal.until("Block 256")

            def edit(count=count, headers=headers, terminal=terminal):
                number = next(edits)
                # Pasted together, or the source preview would show it before the table does.
                # The last kernel is the table's top row, which is always on screen.
                name, paste = f"edit_{number}", f"#define EDITED_{count - 1} edit_##{number}\n"
                terminal.settle(3)
                file.write_text(headers + paste + inputs.source(count, name="EDITED"))
                seconds = terminal.until(name)
                terminal.settle(3)
                return seconds

            a, b = medians(edit, timed(nvcc, "-c", "-Xptxas", "-v", "-arch=sm_90", file), runs=5)
        what = f"Save to table, {count} kernels{' and CUB' * bool(headers)}"
        yield Row(what, a, "`nvcc -c -Xptxas -v`", b, 0.5)


def rerun():
    """The program is a stand-in that needs no GPU: it leaves the records of a real run."""
    nvcc, file, edits = tool("nvcc"), Path("edited.cu"), itertools.count()
    file.write_text(inputs.source(2))
    Path("Makefile").write_text(f"edited.o: edited.cu\n\t{nvcc} -c -arch=sm_90 $<\n")
    program = replayed_program("heavy_in_debug")
    Path("alone").mkdir()
    build = timed("make", "-B", "-f", "../Makefile", "VPATH=..", cwd="alone")
    run = timed(*program, env=os.environ | {"CUDASCOPE_RECORDS": "alone"})
    with Terminal(*REPLAYED, "--", "make") as terminal:
        terminal.until("Block 256")
        terminal.press("P").until("Your program")
        terminal.press(f"{shlex.join(program)}\r").until("Enter runs it once")
        terminal.press("A\r").until("Exit code")

        def edit():
            terminal.settle(0.5)
            file.write_text(inputs.source(2, name=f"edit_{next(edits)}"))
            terminal.until_after("Esc stops it")
            seconds = terminal.until("Exit code")
            terminal.settle()
            return seconds

        a, b = medians(edit, lambda: build() + run(), runs=7)
    yield Row("Save to the rerun's outcome", a, "the build and the program", b, 1 + 0.3 / b)


def table():
    def ours(count):
        with Terminal(*CUDASCOPE, inputs.write_log(count)) as terminal:
            terminal.until(f"{count:,} kernels")
            moved = terminal.settle(3).press("j" * 80).until("k000080") / 80
            terminal.settle().press("/").settle()
            filtered = terminal.press("q").until(f"q{count * 9 // 10:06}")
            terminal.settle().press("\x1b").settle(1)
            by_name = terminal.press("s").until("alphabetical")
            return moved, filtered, by_name, terminal.settle().press("s").until("weightiest")

    def theirs():
        with Terminal(*BARE, MANY) as terminal:
            terminal.until("k000001")
            by_name = terminal.settle(5).press("n").until("alphabetical")
            by_registers = terminal.settle(5).press("r").until("weightiest")
            return (
                terminal.settle(5).press("q").until(f"q{MANY * 9 // 10:06}"),
                by_name,
                by_registers,
            )

    rounds = [(*theirs(), *ours(MANY), ours(100)[0]) for _ in range(5)]
    their_filter, their_names, their_registers, moved, filtered, by_name, by_registers, in_few = (
        map(Median, zip(*rounds, strict=True))
    )
    yield Row(f"Filter {MANY:,} rows", filtered, "`DataTable`", their_filter, 0.05)
    yield Row(f"Sort {MANY:,} rows by name", by_name, "`DataTable`", their_names, 0.5)
    yield Row(f"Sort {MANY:,} rows by registers", by_registers, "`DataTable`", their_registers, 0.5)
    yield Row(f"Move the cursor in {MANY:,} rows", moved, "in 100 rows", in_few, 1.1)
