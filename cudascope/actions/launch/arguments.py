"""Matches the user's arguments to a kernel's parameters, and assumes values for the rest."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.kernels.parameters import POINTER_SIZE, TYPES_BY_SIZE, Parameter
from cudascope.model.launches import defaults
from cudascope.model.launches.arguments import (
    CAPTURED,
    TYPES,
    Argument,
    Buffer,
    Spec,
    is_float,
    names_in_scope,
    parameter_size,
    resolve,
    size_of,
    with_value,
)
from cudascope.model.launches.launch import Launch
from cudascope.model.problems import BadInputError

_NULL = Spec("u64", None, "0")


class Binding(Struct, frozen=True):
    """A kernel's parameters, each paired with its argument as text, such as "f32[1024]"."""

    parameters: tuple[Parameter, ...]
    # Keyed by name, in the kernel's order. A parameter of unknown type has no entry.
    specs: dict[str, str]
    assumed: tuple[str, ...] = ()  # the arguments for which the user gave no value

    @property
    def assumed_numbers(self) -> tuple[str, ...]:
        """Returns the names of the scalar arguments that the user left out."""
        return tuple(name for name in self.assumed if Spec.parse(self.specs[name]).length is None)

    @property
    def missing(self) -> list[Parameter]:
        return [each for each in self.parameters if each.name not in self.specs]

    def arguments(self, launch: Launch) -> list[Argument]:
        """Returns the argument values to launch with. Raises, with advice, if any is missing."""
        missing = self.missing
        if blocked := next((each for each in missing if each.obstacle), None):
            raise BadInputError(
                f"{_describe(blocked)} can't be made here: {blocked.obstacle}. "
                "Let its own program launch it: cudascope run -- ./app"
            )
        if missing:
            asks = (f"\n  {_describe(p)}: {_ask(p, self.parameters.index(p))}" for p in missing)
            message = f"these parameters have no known type, so give each a type:{''.join(asks)}"
            if any(each.declared for each in missing):
                message += "\nFor a struct that holds pointers, use cudascope run."
            raise BadInputError(message)
        return resolve(self.specs, launch.expect, launch.shape)


def bind(launch: Launch, parameters: tuple[Parameter, ...]) -> Binding:
    """Matches the launch's arguments to the parameters, and fills in defaults for missing ones."""
    given = _by_name(launch, parameters)
    typed = {p.name: _typed(p, given.get(p.name, "")) for p in parameters}
    specs = {name: spec for name, spec in typed.items() if spec is not None}
    usable = [each for each in parameters if each.name in specs]
    count = _shortest(usable, specs) or "threads"
    # Scalars get their defaults first, because a buffer's default length may depend on a scalar.
    assumed = {each.name for each in usable if not (given.get(each.name) or each.captured)}
    for each in usable:
        if (spec := specs[each.name]).length is None and not spec.value:
            specs[each.name] = replace(spec, value=defaults.default_value(each, parameters, count))
            assumed.add(each.name)
    values = {name: str(spec) for name, spec in specs.items() if spec.length is None}
    names = names_in_scope(launch.shape, resolve(values, {}, launch.shape))
    length = defaults.default_length(parameters, names)
    for each in usable:
        if (spec := specs[each.name]).length is not None:
            whole = length if each.per_element == 1 else f"{each.per_element}*{length}"
            fill = spec.value or defaults.default_fill(each)
            specs[each.name] = Spec(spec.type, spec.length or whole, fill)
    written = {name: str(spec) for name, spec in specs.items()}
    for each, argument in zip(usable, resolve(written, {}, launch.shape), strict=True):
        _check(each, argument)
    return Binding(parameters, written, tuple(name for name in written if name in assumed))


def edited(launch: Launch, binding: Binding, name: str, text: str) -> Launch:
    """Returns the launch with argument `name` set to `text`. Empty text restores its default."""
    given = _by_name(launch, binding.parameters)
    spec = Spec.parse(with_value(given.pop(name, ""), text))
    parameter = next(each for each in binding.parameters if each.name == name)
    # Don't store the parameter's own type, so that the argument adapts if the source changes it.
    if spec.type == parameter.type:
        spec = replace(spec, type=None)
    changed = replace(launch, arguments=given | ({name: str(spec)} if text.strip() else {}))
    if name not in bind(changed, binding.parameters).specs and text.strip():
        raise BadInputError(f"it needs a type, as in {' or '.join(examples_for(parameter))}")
    return changed


def still_fitting(launch: Launch, parameters: tuple[Parameter, ...]) -> Launch:
    """Returns the launch without the arguments that don't fit `parameters`.

    Use it after an edit has changed the kernel's signature.
    """
    with suppress(BadInputError):
        bind(launch, parameters)
        return launch
    kept: dict[str, str] = {}
    for name, text in sorted(launch.arguments.items(), key=lambda item: "[" in item[1]):
        with suppress(BadInputError):
            bind(replace(launch, arguments=kept | {name: text}), parameters)
            kept[name] = text
    return replace(launch, arguments=kept)


def _by_name(launch: Launch, parameters: Sequence[Parameter]) -> dict[str, str]:
    """Returns the launch's arguments keyed by parameter name, even those given by position."""
    named = replace(launch, arguments=dict.fromkeys((each.name for each in parameters), ""))
    given: dict[str, str] = {}
    for key, text in launch.arguments.items():
        name = named.argument_named(key)
        given[name] = with_value(given.get(name, ""), text)
    return given


def _typed(parameter: Parameter, text: str) -> Spec | None:
    """Parses an argument's text, such as "f32[1024]", into a type, a length and a value.

    The type defaults to the parameter's type. Returns None if neither is known.
    """
    if text in ("null", "nullptr", "NULL") and parameter.size == POINTER_SIZE:
        return _NULL
    spec = Spec.parse(text)
    if parameter.captured:
        return _as_captured(parameter.name, Spec.parse(parameter.captured), spec)
    if spec.value == CAPTURED:
        raise BadInputError(f"argument {parameter.name}: this launch has no capture")
    if spec.value.endswith(".npy") and parameter.pointer is not False:
        kind, length = _stored_in(spec.value, parameter)
        kind = spec.type or parameter.type or kind
        return Spec(kind, spec.length or str(length), os.path.expanduser(spec.value))  # noqa: PTH111
    if spec.type is None:
        if parameter.type is None:
            return None
        length_left = "" if parameter.pointer and spec.length is None else spec.length
        spec = Spec(parameter.type, length_left, spec.value)
    known = dict(parameter.enumerators)
    if known and spec.value.isidentifier() and spec.value not in known:
        raise BadInputError(
            f"argument {parameter.name}: {spec.value} is not one of {', '.join(known)}"
        )
    return replace(spec, value=str(known.get(spec.value, spec.value)))


def _as_captured(name: str, own: Spec, given: Spec) -> Spec:
    """Applies the user's edit (`given`) to a captured argument (`own`), and returns the result.

    The user may change a scalar's value, or a buffer's element type, as in "f32[]". Changing a
    buffer's contents raises BadInputError.
    """
    kind = given.type or own.type or ""
    if own.length is None and given.length is None:
        return Spec(kind, None, given.value or own.value)
    if own.length is None or given.value not in ("", CAPTURED) or kind not in TYPES:
        raise BadInputError(
            f"argument {name}: a capture's memory can't be changed. You can change a number, or "
            "say how to read a buffer, as in f32[]"
        )
    length, left = divmod(int(own.length) * size_of(own.type or ""), size_of(kind))
    if left:
        raise BadInputError(f"argument {name}: its bytes are not a whole number of {kind}")
    if given.length not in (None, "", own.length, str(length)):
        raise BadInputError(
            f"argument {name}: a captured buffer keeps its length, {length:,}. Write {kind}[]"
        )
    return Spec(kind, str(length), CAPTURED)


def _stored_in(path: str, parameter: Parameter) -> tuple[str, int]:
    """Returns the element type and length of the array in a .npy file."""
    from cudascope.gpu.buffers import open_npy  # NumPy is slow to import

    name, element = parameter.name, parameter.per_element
    stored = open_npy(os.path.expanduser(path), name)  # noqa: PTH111
    if parameter.type == "u8" and element > 1:  # structs, whose bytes are copied as they are
        if stored.nbytes % element == 0:
            return "u8", stored.nbytes
        raise BadInputError(
            f"argument {name}: {path} holds {stored.nbytes:,} bytes, "
            f"which is not a whole number of {element}-byte elements"
        )
    kind = "bool" if stored.dtype.kind == "b" else f"{stored.dtype.kind}{8 * stored.itemsize}"
    if kind not in TYPES:
        raise BadInputError(f"argument {name}: {path} holds {stored.dtype}, not plain numbers")
    return kind, stored.size


def _shortest(parameters: Sequence[Parameter], specs: Mapping[str, Spec]) -> str | None:
    """Returns the length of the shortest buffer as text, such as "1024", or None.

    Only lengths that are written as plain numbers count.
    """
    lengths = [
        int(length) // each.per_element
        for each in parameters
        if (length := specs[each.name].length) and length.isdecimal() and len(length) < 20
    ]
    return str(min(lengths)) if lengths else None


def _check(parameter: Parameter, argument: Argument) -> None:
    """Refuses an argument whose type the kernel would misread."""
    size, known = parameter_size(argument), parameter.type
    if size != parameter.size:
        why = f"the kernel takes {parameter.size} bytes there, and this is {size}"
    elif known is None:
        return
    elif isinstance(argument, Buffer):
        # An unsigned buffer counts as raw bits, so it fits any element type of the same size.
        alike = not (is_float(argument.type) or is_float(known)) or argument.type[0] == "u"
        same = argument.type == known or (alike and size_of(argument.type) == size_of(known))
        fits = same or "u8" in (argument.type, known)
        if fits if parameter.pointer else known == "u64":  # a CUdeviceptr is a u64
            return
        why = f"the kernel takes {parameter.declared}, not a buffer of {argument.type}"
    else:
        takes_a_float = is_float(known) and not parameter.pointer
        if argument.type == known if takes_a_float else not is_float(argument.type):
            return
        why = f"the kernel takes {parameter.declared}, not {argument.type}"
    raise BadInputError(f"argument {parameter.name}: {why}")


def _describe(parameter: Parameter) -> str:
    return f"{parameter.name} ({parameter.declared or f'{parameter.size} bytes'})"


def _ask(parameter: Parameter, position: int) -> str:
    return " or ".join(f"--arg '{position}={example}'" for example in examples_for(parameter))


def examples_for(parameter: Parameter) -> list[str]:
    """Suggests argument texts for a parameter whose type is unknown."""
    buffer = ["f32[1024]:zeros"] if parameter.size == POINTER_SIZE else []
    if parameter.pointer:
        return buffer
    if parameter.size not in TYPES_BY_SIZE:
        return ["{TYPE,TYPE,...}:VALUE,VALUE,..."]
    examples = [*buffer, f"{TYPES_BY_SIZE[parameter.size]}:1"]
    if parameter.size == 4:
        examples.append("f32:1")
    return examples
