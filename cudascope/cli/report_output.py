"""Prints a kernel report as a table, Markdown, JSON or SARIF, or prints one kernel's details."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from cudascope.actions.report.once import KernelReport, TableReport
from cudascope.actions.report.review import Review
from cudascope.cli import output
from cudascope.cli.report_documents import (
    Document,
    kernel_document,
    sass_document,
    table_document,
    what_if_document,
)
from cudascope.model.escapes import harmless

if TYPE_CHECKING:
    from rich.text import Text

    from cudascope.actions.kernel.sass import Sass
    from cudascope.actions.launch.contents import Contents


def print_table(
    table: TableReport, captures: Sequence["Contents"], *, as_json: bool, markdown: bool
) -> None:
    review, problem = table.review, table.problem
    if as_json:
        output.print_json(**table_document(table), **_captures_document(captures))
    elif markdown:
        from cudascope.render.report.markdown import render_markdown

        output.print_utf8(render_markdown(review).encode())
    else:
        print_rows(review)
        for each in captures:
            from cudascope.render.launch.capture import render_capture

            output.show("", render_capture(each))
    if problem:
        output.note(f"cudascope: {problem}")


def _captures_document(captures: Sequence["Contents"]) -> Document:
    if not captures:
        return {}
    from cudascope.cli.launch_documents import capture_document

    return {"captures": list(map(capture_document, captures))}


def print_sarif(table: TableReport, targets: Sequence[str]) -> None:
    """Prints the result of --fail-on as SARIF. A nonzero exit code is explained on stderr."""
    from cudascope.cli.sarif_document import sarif_document
    from cudascope.render.report.table import render_footer

    output.print_utf8(output.encoded(sarif_document(table, targets)))
    if table.exit_code:
        output.show(render_footer(table.review), stderr=True)
    if table.problem:
        output.note(f"cudascope: {table.problem}")


def print_rows(review: Review, *, stderr: bool = False) -> None:
    from cudascope.render.report.table import render_footer, table_lines

    console = output.console(stderr=stderr)

    def paint(text: "Text") -> str:
        text.plain = harmless(text.plain)
        if console.color_system is None:
            return text.plain
        with console.capture() as captured:
            console.print(text, end="", soft_wrap=True)
        return captured.get()

    output.print_lines(table_lines(review, console.width, paint), stderr=stderr)
    output.show(render_footer(review), stderr=stderr)


def print_kernel_json(result: KernelReport) -> None:
    row, report, variants, sites = result.row, result.snapshot, result.what_if, result.spills
    asked: Document = {}
    if variants is not None:
        asked["what_if"] = what_if_document(variants)
    if sites is not None:
        asked["spills"] = sites
    if result.sass is not None:
        asked["sass"] = sass_document(result.sass)
    output.print_json(
        kernels=[kernel_document(row)],
        diagnostics=report.diagnostics,
        compilers=report.tools,
        findings=row.verdict.findings,
        **asked,
    )


def print_kernel(result: KernelReport) -> None:
    row, report, variants, sites = result.row, result.snapshot, result.what_if, result.spills
    if variants is not None:
        from cudascope.render.kernel.what_if import render_what_if

        output.show(render_what_if(variants))
    if sites is not None:
        from cudascope.render.kernel.spills import render_spills

        if variants is not None:
            output.show("")
        output.show(render_spills(sites))
    if result.sass is not None:
        if variants is not None or sites is not None:
            output.show("")
        _print_sass(result.sass)
    elif variants is None and sites is None:
        from cudascope.render.kernel.detail import render_detail

        output.show(render_detail(row, report.diagnostics))


def _print_sass(sass: "Sass") -> None:
    """Prints the SASS listing. Its summary comes last, so that it doesn't scroll off the screen."""
    from rich.style import Style

    from cudascope.render.kernel.sass import SassLines, render_sass_summary

    lines, console, style_of = SassLines(sass), output.console(), cache(Style.parse)
    width, has_colour = console.width, console.color_system and not console.no_color

    def paint(text: str, style: str) -> str:
        return style_of(style).render(harmless(text)) if style and has_colour else harmless(text)

    rows = (lines.pieces(index, width) for index in range(len(lines.items)))
    output.print_lines("".join(paint(*piece) for piece in row) for row in rows)
    output.show("", render_sass_summary(sass))
