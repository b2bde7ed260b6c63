"""Read operands and declarations."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from math import prod
from typing import Any

from crosswarp.engine.ptx.syntax import TYPES, Address, Not, Number, Operand, Register, Sink, Symbol, Variable, Vector

NAME = r"(?:[A-Za-z]|[_$%](?=[\w$]))[\w$]*"
_ITEM = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,])+")
_NAMED = re.compile(rf"({NAME}(?:\.\w+)?)\s*([-+].*)?", re.DOTALL)
_FLOAT_BITS = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_INITIAL = re.compile(r"(?:0[xX]([fF]{2}(?:00)*)\()?\s*(generic\()?([^()]*)\)?([^()]*)\)?")
_DECLARATION = re.compile(r"((?:\.attribute\([^)]*\)\s*|\.align\s+\w+\s*|\.[\w:]+\s*)+)(.*)", re.DOTALL)
_DECLARATOR = re.compile(rf"({NAME}|_)\s*(?:<\s*(\d+)\s*>)?((?:\s*\[[^\]]*\])*)")
_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d*)")
_ARITHMETIC = re.compile(r"[\da-fA-FxXo. ()+*/&|^~<>-]+")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_, ast.BitXor: operator.xor, ast.LShift: lambda a, b: a << (b & 63),
    ast.RShift: operator.rshift, ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Div: lambda a, b: a / b if isinstance(a + b, float) else int(a / b),
}  # fmt: skip
_SPACES = ("reg", "global", "const", "shared", "local", "param")
_LARGEST_VARIABLE = 1 << 40


def split(text: str) -> list[str]:
    """At the commas that are outside brackets."""
    return [item for each in _ITEM.findall(text) if (item := each.strip())]


def number(text: str) -> Number:
    if text.isdecimal() and (text[0] != "0" or len(text) == 1):
        return Number(int(text))
    if found := _FLOAT_BITS.fullmatch(text):
        return Number(int(found[1] or found[2], 16), 32 if found[1] else 64)
    spelled = re.sub(r"(?<![\w.])0(?=\d+\b(?!\.))", "0o", re.sub(r"(?<=[\da-fA-F])U\b", "", " ".join(text.split())))
    try:
        if not _ARITHMETIC.fullmatch(spelled):  # Python would print a warning for `1if`.
            raise SyntaxError
        return Number(_evaluate(ast.parse(spelled, mode="eval").body))
    except (SyntaxError, KeyError, TypeError, ArithmeticError):
        raise ValueError(f"`{text}` is not an operand") from None


def _evaluate(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return node.value
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_evaluate(node.operand))
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    raise TypeError


def whole(text: str) -> int:
    value, float_bits = number(text.strip())
    if float_bits or not isinstance(value, int):
        raise ValueError(f"`{text}` is not a whole number")
    return value


class Scope:
    """The names of a module, of a function or between two braces."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self.names: dict[str, Operand] = {}
        self.labels: dict[str, str] = {}
        self._ranges: dict[str, tuple[int, int]] = {}

    def find(self, name: str) -> Operand | None:
        if found := self.names.get(name):
            return found
        if self._ranges and (parts := _NUMBERED.fullmatch(name)) and parts[1] in self._ranges:
            bits, count = self._ranges[parts[1]]
            if int(parts[2]) < count:
                return self.names.setdefault(name, Register(name, bits))
        return self.parent.find(name) if self.parent else None

    def label(self, name: str) -> str:
        """Its name in the whole function."""
        if name not in self.labels and self.parent is None:
            raise ValueError(f"there is no label `{name}`")
        return self.labels.get(name) or self.parent.label(name)  # type: ignore[union-attr]

    def operand(self, text: str) -> Operand:
        if found := self.names.get(text):
            return found
        first = text[0]
        if first == "[" and text[-1] == "]":
            return self._address(text[1:-1].strip())
        if first == "{" and text[-1] == "}":
            return self.vector(text[1:-1])
        if first == "!" and isinstance(inner := self.find(text[1:].strip()), Register):
            return Not(inner)
        if text == "_":
            return Sink()
        if "|" in text and (first in "%_" or first.isalpha()):
            return self.vector(text.replace("|", ","))
        return self._sum(text) if _NAMED.fullmatch(text) else number(text)

    def vector(self, text: str) -> Vector:
        return Vector(tuple(map(self.operand, split(text))))

    def _sum(self, text: str) -> Operand:
        name, offset = _NAMED.fullmatch(text).groups()  # type: ignore[union-attr]
        found = self.find(name) or Symbol(name)
        if not offset:
            return found
        if not isinstance(found, Symbol):
            raise ValueError(f"`{text}` is not an operand")
        return found._replace(offset=whole(offset))

    def _address(self, text: str) -> Address:
        text, _, coordinates = text.partition(",")
        if not (named := _NAMED.fullmatch(text.strip())):
            return Address(Number(whole(text)))
        base = self.find(named[1]) or Symbol(named[1])
        if not isinstance(base, Register | Symbol):
            raise ValueError(f"`{text}` is not an address")
        rest = self.operand(coordinates.strip()) if coordinates.strip() else None
        return Address(base, whole(named[2].removeprefix("+")) if named[2] else 0, rest)

    def declare(self, text: str) -> Iterator[Register | Variable]:
        """`text` is like `.shared .align 4 .f32 a[4], b`."""
        found = _DECLARATION.fullmatch(text.strip())
        words = re.findall(r"\.([\w:]+)", found[1]) if found else []
        space = next((word for word in words if word in _SPACES), None)
        type = next((TYPES[word] for word in words if word in TYPES), None)
        if not (found and space and type):
            raise ValueError(f"`{' '.join(text.split())[:80]}` is not a declaration")
        lanes = next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
        declarators, _, initial = found[2].partition("=")
        for each in split(declarators):
            if not (parts := _DECLARATOR.fullmatch(each)):
                raise ValueError(f"`{each[:80]}` is not a name")
            if space == "reg":
                yield from self._declare_register(parts[1], type.bits, lanes, parts[2])
                continue
            values = tuple(map(self._initial, split(initial.replace("{", "").replace("}", ""))))
            extents = [whole(extent or str(len(values))) for extent in re.findall(r"\[\s*([^\]]*)\]", parts[3])]
            element, aligned = type.whole.size * lanes, re.search(r"\.align\s+(\w+)", found[1])
            size, alignment = element * prod(extents), whole(aligned[1]) if aligned and "ptr" not in words else element
            if not len(values) * type.whole.size <= size <= _LARGEST_VARIABLE or alignment < 1:
                raise ValueError(f"`{parts[1]}` has no such size as {size}, or no such alignment")
            variable = Variable(
                parts[1], space, type, size, alignment, bool(extents), "extern" in words, "ptr" in words
            )
            variable.initial, self.names[parts[1]] = values, Symbol(variable)
            yield variable

    def _declare_register(self, name: str, bits: int, lanes: int, count: str | None) -> Iterator[Register]:
        if count:
            self._ranges[name] = bits, int(count)
        elif lanes == 1:
            self.names[name] = register = Register(name, bits)
            yield register
        else:
            parts = {f"{name}.{axis}": Register(name, bits) for axis in "xyzw"[:lanes]}
            self.names |= {**parts, name: Vector(tuple(parts.values()))}

    def _initial(self, text: str) -> Operand:
        if not (text[0].isalpha() or text[0] in "_$" or "(" in text) or not (found := _INITIAL.fullmatch(text)):
            return number(text)
        value = self.operand(found[3].strip() + found[4].strip())
        if not isinstance(value, Symbol):
            raise ValueError(f"`{text}` is not a first value")
        return value._replace(is_generic=bool(found[2]), byte=len(found[1]) // 2 - 1 if found[1] else None)
