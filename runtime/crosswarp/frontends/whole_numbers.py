"""Work out an expression of whole numbers, as a user writes a size. It is parsed, and never run as Python."""

import ast
import operator
from collections.abc import Callable

from crosswarp.errors import ArgumentError

_BITS = 64
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda a, b: a << min(b, _BITS + 1),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max, "cdiv": lambda a, b: -(-a // b)}


def evaluate(text: str, meaning: Callable[[str], int]) -> tuple[int, ...]:
    """A number for each expression between commas. `/` rounds down. `meaning` gives the value of a name."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name() | ast.Attribute():
                return meaning(ast.unparse(node))
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(ast.Name(name), [a, b], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(a), value(b))
        raise SyntaxError

    try:
        whole = ast.parse(" ".join(text.split()), mode="eval").body
        return tuple(map(value, whole.elts if isinstance(whole, ast.Tuple | ast.List) else [whole]))
    except ZeroDivisionError:
        raise ArgumentError(f"{text!r} divides by zero") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ArgumentError(
            f"cannot read {text!r}: it may have whole numbers, names, + - * / % << >> & |, min, max and cdiv"
        ) from None
