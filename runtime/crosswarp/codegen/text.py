"""The text of an expression, which knows when it needs parentheses."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum


class Binding(IntEnum):
    """How tightly an operator holds its operands."""

    CHOICE = 0
    OR = 1
    AND = 2
    BITWISE = 3
    COMPARISON = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    PREFIX = 8
    ATOM = 9


_BINDINGS = {
    "||": Binding.OR,
    "&&": Binding.AND,
    **dict.fromkeys(("&", "|", "^"), Binding.BITWISE),
    **dict.fromkeys(("==", "!=", "<", "<="), Binding.COMPARISON),
    **dict.fromkeys(("<<", ">>"), Binding.SHIFT),
    **dict.fromkeys("+-", Binding.SUM),
    **dict.fromkeys("*/%", Binding.PRODUCT),
}


@dataclass(frozen=True)
class Text:
    code: str
    binding: Binding = Binding.ATOM
    promoted: bool = False
    """Whether C takes it for an `int`, though its type is narrower. Its value is in range either way."""

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"

    def __str__(self) -> str:
        return self.code


def infix(a: Text, operator: str, b: Text) -> Text:
    binding = _BINDINGS[operator]
    left: int = binding
    right: int = binding + 1
    # Few readers know how these rank, and compilers warn when it matters.
    if binding in (Binding.BITWISE, Binding.SHIFT):
        left = right = Binding.PREFIX
    elif binding is Binding.COMPARISON:
        left = right
    elif binding is Binding.OR:
        left, right = (binding if a.binding is binding else Binding.BITWISE), Binding.BITWISE
    return Text(f"{a.within(left)} {operator} {b.within(right)}", binding)


def prefix(operator: str, operand: Text) -> Text:
    doubled = operator == "-" and operand.code.startswith("-")
    return Text(operator + operand.within(Binding.ATOM if doubled else Binding.PREFIX), Binding.PREFIX)


def cast(type_name: str, value: Text) -> Text:
    return prefix(f"({type_name})", value)


def choice(condition: Text, then: Text, otherwise: Text) -> Text:
    return Text(f"{condition.within(Binding.OR)} ? {then.within(Binding.OR)} : {otherwise}", Binding.CHOICE)


def call(function: str, *args: Text | str) -> Text:
    return Text(f"{function}({', '.join(map(str, args))})")


def number(digits: str) -> Text:
    return Text(digits, Binding.PREFIX if digits.startswith("-") else Binding.ATOM)
