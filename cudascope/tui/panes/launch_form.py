"""Lists and draws the Launch pane's editable fields: the shape, arguments and options."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from rich.text import Text

from cudascope.actions.launch.arguments import Binding, edited, examples_for
from cudascope.actions.launch.lookup import check_flags, named_launch
from cudascope.model.kernels.parameters import Parameter
from cudascope.model.launches.arguments import CAPTURED, TYPES, Spec, resolve, size_of
from cudascope.model.launches.launch import DEFAULT_TIMEOUT, LONGEST_TIMEOUT, Launch
from cudascope.model.launches.shape import describe_dim3, parse_dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import exact_size, format_size, parse_size

KERNEL_HINT = "a kernel of the file, or a template to instantiate, such as blur<float,5>"

_EMPTY = "___"
_ARGUMENT_HINT = "a value, or a buffer such as f32[n]:zeros, :range, :random:7, :1.5 or :data.npy"
_NONE = "-"
_UNSET = (_NONE, "no", exact_size(0), f"{DEFAULT_TIMEOUT:g} s")
_WIDEST_OPTION = 32
_CAPTURED_ARGUMENTS_SHOWN = 8


class Field(Struct, frozen=True):
    label: str
    value: str
    edit: Callable[[str], Launch]  # returns the launch with the typed text in this field
    hint: str | None = None  # None for a switch, which flips without a prompt
    assumed: bool = False
    group: str = "options"
    shown: str | None = None  # drawn in place of a long value
    is_minor: bool = False  # hidden until "more" is opened


def fields_of(launch: Launch, binding: Binding | None = None) -> list[Field]:
    """Returns the Launch form's fields: grid and block, then the arguments, then the options.

    `binding` pairs the kernel's parameters with their values. Pass None if the parameters are not
    known yet.
    """
    shape = launch.shape

    def in_shape(name: str, parse: Callable[[str], Any]) -> Callable[[str], Launch]:
        return lambda text: replace(launch, shape=replace(shape, **{name: parse(text)}))

    def switch(label: str, name: str) -> Field:
        on = getattr(shape, name)
        return Field(label, "yes" if on else "no", in_shape(name, lambda _: not on))

    dims = "such as 256, 16x16 or 8x8x4"
    return [
        Field("grid", describe_dim3(shape.grid), in_shape("grid", parse_dim3), dims, group="shape"),
        Field(
            "block", describe_dim3(shape.block), in_shape("block", parse_dim3), dims, group="shape"
        ),
        *(replace(each, group="arguments") for each in _arguments(launch, binding)),
        Field(
            "shared",
            exact_size(shape.dynamic_shared),
            in_shape("dynamic_shared", parse_size),
            "dynamic shared memory per block, such as 64k",
        ),
        switch("opt-in", "opt_in"),
        switch("cooperative", "cooperative"),
        Field(
            "cluster",
            describe_dim3(shape.cluster) if shape.cluster else _NONE,
            in_shape("cluster", _optional(parse_dim3)),
            f"{dims}; {_NONE} for none",
        ),
        Field(
            "bounds",
            str(launch.launch_bounds or _NONE),
            lambda text: replace(launch, launch_bounds=_optional(parse_size)(text) or None),
            f"compile as if it had __launch_bounds__(N); {_NONE} leaves the source as it is",
        ),
        Field(
            "flags",
            launch.source.flags or _NONE,
            lambda text: replace(
                launch, source=replace(launch.source, flags=_optional(check_flags)(text) or "")
            ),
            "as for nvcc, such as -G or -maxrregcount=64",
            is_minor=launch.capture is not None,
        ),
        Field(
            "timeout",
            f"{launch.timeout:g} s",
            lambda text: replace(launch, timeout=_seconds(text)),
            "seconds until the kernel is stopped",
        ),
        *(
            []
            if launch.source.bundled or launch.capture or not launch.source.path
            else [_kernel(launch)]
        ),
    ]


def is_folded(field: Field) -> bool:
    """Whether this field is hidden until the user selects "more" in the Launch form.

    The hidden fields are the kernel's name and any unset option. A captured launch also hides its
    compiler flags, and its arguments after the eighth.
    """
    is_unset = field.group == "options" and (field.value in _UNSET or field.label == "kernel")
    return is_unset or field.is_minor


def _kernel(launch: Launch) -> Field:
    def edit(text: str) -> Launch:
        other = named_launch(launch.source, text)
        return replace(launch, name=other.name, kernel=other.kernel)

    return Field("kernel", launch.kernel or "", edit, KERNEL_HINT)


def _arguments(launch: Launch, binding: Binding | None) -> list[Field]:
    def saved(name: str, text: str) -> Launch:
        changed = launch.with_argument(name, text)
        resolve(changed.arguments, changed.expect, changed.shape)
        return changed

    if launch.source.bundled:
        specs = launch.arguments.items()
        return [Field(name, spec, partial(saved, name), _ARGUMENT_HINT) for name, spec in specs]
    if binding is None:
        return []
    return [
        Field(
            each.name,
            binding.specs.get(each.name, ""),
            partial(edited, launch, binding, each.name),
            _hint(each),
            each.name in binding.assumed,
            shown=_as_captured(binding.specs.get(each.name, "")) if each.captured else None,
            is_minor=each.captured is not None and at >= _CAPTURED_ARGUMENTS_SHOWN,
        )
        for at, each in enumerate(binding.parameters)
    ]


def _as_captured(text: str) -> str:
    """Returns a captured argument's short form: a number's value, or a buffer's size."""
    spec = Spec.parse(text)
    if spec.type in TYPES and spec.length and spec.length.isdecimal():
        return f"→ {format_size(int(spec.length) * size_of(spec.type))}"
    return spec.value or text


def _hint(parameter: Parameter) -> str:
    if parameter.captured and parameter.captured.endswith(CAPTURED):
        forms = "its contents are the program's; f32[] and the like say how to read them"
    elif parameter.enumerators:
        forms = ", ".join(name for name, _ in parameter.enumerators)
    elif parameter.type is None:
        forms = f"give its type too, as in {' or '.join(examples_for(parameter))}"
    elif not parameter.pointer:
        forms = "a number or a formula, which may use threads and blocks"
    else:
        forms = _ARGUMENT_HINT
    return f"{parameter.declared or f'{parameter.size} bytes'}: {forms}"


def _optional(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wraps `parse` so that an empty field or a dash gives None."""
    return lambda text: None if text.strip() in ("", _NONE) else parse(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text.strip().removesuffix("s"))
    except ValueError:
        seconds = 0
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise BadInputError(
            f"{text!r} is not a number of seconds above 0, up to {LONGEST_TIMEOUT:,}"
        )
    return seconds


def render_form(fields: list[Field], cursor: int | None, width: int, height: int) -> Text:
    """Draws the form's fields in wrapped lines, highlighting the field at index `cursor`.

    At most `height` lines are drawn, scrolled so that the cursor's line is among them.
    """
    lines, cursor_line = [Text()], 0
    for index, field in enumerate(fields):
        style = "yellow" if not field.value else "italic" if field.assumed else "bold"
        cell = Text.assemble(
            (f"{field.label} ", "cyan"),
            (_shown(field), "bold reverse" if index == cursor else style),
        )
        cell.apply_meta({"field": index})
        gap = "   " if field.group == fields[index - 1].group else " · "
        if index and lines[-1].cell_len + len(gap) + cell.cell_len > width:
            lines.append(Text())
        elif index:
            lines[-1].append(gap, "dim")
        lines[-1].append(cell)
        if index == cursor:
            cursor_line = len(lines) - 1
    first = max(0, cursor_line + 1 - height)
    shown = lines[first : first + height]
    if first + height < len(lines):
        shown[-1].append(" …", "dim")
    return Text("\n", no_wrap=True, overflow="ellipsis").join(shown)


def _shown(field: Field) -> str:
    """Returns the field's value as it is drawn. A long option is cut to its last characters."""
    if field.group == "options" and len(field.value) > _WIDEST_OPTION:
        return f"…{field.value[1 - _WIDEST_OPTION :]}"
    return field.shown or field.value or _EMPTY
