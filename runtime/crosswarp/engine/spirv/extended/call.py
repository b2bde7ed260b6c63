"""What a built-in function sees of its call, and the ways to make a rule of a formula."""

from collections.abc import Callable, Sequence
from typing import Protocol

from crosswarp.engine.builder import Builder, Mismatch
from crosswarp.engine.ir import F64, Type, Value
from crosswarp.engine.number import Number

Scalars = tuple[Value, ...]
"""Any value, taken apart: a matrix column by column, and a structure member by member."""


class Call(Protocol):
    """One `OpExtInst`. Positions count its operands from 0."""

    @property
    def builder(self) -> Builder: ...

    @property
    def number(self) -> int:
        """Of the instruction in its set."""

    @property
    def result(self) -> tuple[Type, ...]: ...

    @property
    def count(self) -> int:
        """Of operands."""

    def value(self, position: int, /) -> Scalars: ...

    def literal(self, position: int, /) -> int: ...

    def element(self, position: int, /) -> Type:
        """The type of the scalars that a pointer points to."""

    def load(self, position: int, offset: Value | None, count: int, aligned: int = 1, /) -> Scalars:
        """Consecutive scalars through a pointer. The offset, of 64 bits, and the alignment count scalars."""

    def store(self, position: int, offset: Value | None, values: Scalars, aligned: int = 1, /) -> None: ...


Vector = Sequence[Number]
Rule = Callable[[Call], Vector]


def operand(call: Call, position: int) -> list[Number]:
    return [Number(call.builder, each) for each in call.value(position)]


def operands(call: Call, count: int | None = None) -> list[list[Number]]:
    return [operand(call, position) for position in range(call.count if count is None else count)]


def lanes(vectors: Sequence[Vector]) -> list[tuple[Number, ...]]:
    """A scalar among vectors stands in every lane."""
    count = max(map(len, vectors), default=0)
    if not count or any(len(each) not in (1, count) for each in vectors):
        raise Mismatch("its operands differ in length")
    return list(zip(*(list(each) * (count // len(each)) for each in vectors), strict=True))


def _widened(vectors: Sequence[Vector]) -> list[Vector]:
    return [[each.to(F64) if each.type.is_float else each for each in vector] for vector in vectors]


def _as_result(call: Call, numbers: Vector) -> Vector:
    if len(numbers) != len(call.result):
        raise Mismatch(f"it gives {len(numbers)} values in place of {len(call.result)}")
    return [each.to(type, signed=True) for each, type in zip(numbers, call.result, strict=True)]


def lanewise(formula: Callable[..., Number]) -> Rule:
    return lambda call: _as_result(call, [formula(*each) for each in lanes(operands(call))])


def in_doubles(formula: Callable[..., Number]) -> Rule:
    """Lane by lane. Narrower floats are rounded only once."""
    return lambda call: _as_result(call, [formula(*each) for each in lanes(_widened(operands(call)))])


def of_vectors(formula: Callable[..., Vector]) -> Rule:
    """In doubles too."""
    return lambda call: _as_result(call, formula(*_widened(operands(call))))


def with_two_results(formula: Callable[..., tuple[Number, Number]], stores: bool = True) -> Rule:
    """The second goes through the last operand, or else is the second member of the result."""

    def rule(call: Call) -> Vector:
        last = call.count - stores
        first, second = zip(*(formula(*each) for each in lanes(_widened(operands(call, last)))), strict=True)
        if not stores:
            return _as_result(call, first + second)
        call.store(last, None, tuple(each.to(call.element(last), signed=True).value for each in second))
        return _as_result(call, first)

    return rule


def native(name: str) -> Rule:
    """One of `Builder.op`."""
    return lanewise(lambda first, *others: first.op(name, *others))


def library(name: str) -> Rule:
    return lanewise(lambda first, *others: first.library(name, *others))
