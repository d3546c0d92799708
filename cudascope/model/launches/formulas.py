"""Evaluates formulas such as `rows*cols`, which give a buffer's length or expected contents."""

import ast
import operator
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from cudascope.model.problems import BadInputError

_LARGEST: dict[type, float] = {int: 2**128, float: sys.float_info.max}
_FLOAT_SUFFIX = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)f\b")  # as in C's 0.5f


def _shift_left(value: Any, places: Any) -> Any:
    if isinstance(places, int) and places > 64:
        raise OverflowError("a shift of more than 64 places")
    return value << places


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
}


def _value(node: ast.AST, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Name(name):
            raise ValueError(f"{name} is not one of {', '.join(names)}")
        case ast.Constant(int() | float() as number):
            result = number
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand, names))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            result = _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case _:
            raise ValueError("only numbers, names and arithmetic are allowed")
    if (largest := _LARGEST.get(type(result))) and abs(result) > largest:
        raise OverflowError("the number is too large")
    return result


def evaluate(formula: str, names: Mapping[str, Any]) -> Any:
    """Evaluates `formula`. If a name stands for an array, the result is an array too."""
    try:
        return _value(ast.parse(_FLOAT_SUFFIX.sub(r"\1", formula.strip()), mode="eval").body, names)
    except SyntaxError:
        raise BadInputError(f"{formula!r} is not a number or a formula") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise BadInputError(f"can't work out {formula!r}: {error}") from None
