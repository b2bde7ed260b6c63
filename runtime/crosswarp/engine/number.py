"""A scalar with Python's operators, so that a built-in function reads like its formula."""

from dataclasses import dataclass
from math import inf

from crosswarp.engine.builder import Builder, Operand
from crosswarp.engine.ir import BOOL, Rounding, Type, Value


@dataclass(frozen=True, eq=False)
class Number:
    """A comparison with NaN is false, and a comparison of integers is signed."""

    builder: Builder
    value: Value

    @property
    def type(self) -> Type:
        return self.value.type

    def _new(self, value: Value) -> "Number":
        return Number(self.builder, value)

    def like(self, number: float) -> "Number":
        return self._new(self.builder.constant(self.type, number))

    def op(self, name: str, *others: "Term") -> "Number":
        return self._new(self.builder.op(name, self.value, *map(_operand, others)))

    def rounded(self, name: str, rounding: Rounding, *others: "Term") -> "Number":
        return self._new(self.builder.rounded(name, rounding, self.value, *map(_operand, others)))

    def library(self, name: str, *others: "Term") -> "Number":
        return self._new(self.builder.library(name, self.value, *map(_operand, others)))

    def to(self, type: Type, signed: bool = False, rounding: Rounding | None = None) -> "Number":
        return self._new(self.builder.convert(self.value, type, signed, rounding))

    def as_type(self, type: Type) -> "Number":
        return self._new(self.builder.bitcast(self.value, type))

    def choose(self, chosen: "Term", other: "Term") -> "Number":
        return self._new(self.builder.select(self.value, _operand(chosen), _operand(other)))

    def _arithmetic(self, name: str, other: "Term") -> "Number":
        return self.op("f" * self.type.is_float + name, other)

    def __add__(self, other: "Term") -> "Number":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Term") -> "Number":
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> "Number":
        return self.like(other) - self

    def __mul__(self, other: "Term") -> "Number":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: "Term") -> "Number":
        return self.op("fdiv", other)

    def __rtruediv__(self, other: float) -> "Number":
        return self.like(other) / self

    def __neg__(self) -> "Number":
        return self.op("fneg") if self.type.is_float else 0 - self

    def __abs__(self) -> "Number":
        return self.op("fabs") if self.type.is_float else self.op("smax", -self)

    def __and__(self, other: "Term") -> "Number":
        return self.op("and", other)

    def __or__(self, other: "Term") -> "Number":
        return self.op("or", other)

    def __xor__(self, other: "Term") -> "Number":
        return self.op("xor", other)

    def __lshift__(self, count: "Term") -> "Number":
        return self.op("shl", count)

    def __rshift__(self, count: "Term") -> "Number":
        """Fills with zeros."""
        return self.op("lshr", count)

    def field(self, start: int, length: int, signed: bool = False) -> "Number":
        if signed:
            return (self << self.type.bits - start - length).op("ashr", self.type.bits - length)
        return self >> start & (1 << length) - 1

    def __invert__(self) -> "Number":
        return self.op("xor", 1 if self.type is BOOL else -1)

    def compare(self, predicate: str, other: "Term") -> "Number":
        return self._new(self.builder.compare(predicate, self.value, _operand(other)))

    def _compare(self, of_floats: str, of_integers: str, other: "Term") -> "Number":
        return self.compare(of_floats if self.type.is_float else of_integers, other)

    def __lt__(self, other: "Term") -> "Number":
        return self._compare("olt", "slt", other)

    def __gt__(self, other: "Term") -> "Number":
        return self._compare("ogt", "sgt", other)

    def equals(self, other: "Term") -> "Number":
        return self._compare("oeq", "eq", other)

    @property
    def is_nan(self) -> "Number":
        return self.compare("uno", self)

    @property
    def is_infinite(self) -> "Number":
        return abs(self).equals(inf)

    @property
    def is_ordinary(self) -> "Number":
        """Finite, and not zero."""
        return (abs(self) < inf) & ~self.equals(0)

    def with_sign_of(self, other: "Term") -> "Number":
        return self.op("copysign", other)

    def clamp(self, low: "Term", high: "Term", signed: bool = True) -> "Number":
        if self.type.is_float:
            return self.op("maxnum", low).op("minnum", high)
        return self.op(f"{'us'[signed]}max", low).op(f"{'us'[signed]}min", high)


Term = Number | int | float


def _operand(term: Term) -> Operand:
    return term.value if isinstance(term, Number) else term
