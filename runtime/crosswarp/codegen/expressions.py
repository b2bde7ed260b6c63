"""Expressions in the C family. Each method is one thing that a dialect may spell its own way."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from crosswarp.codegen.text import Binding, Text, call, cast, choice, infix, number, prefix
from crosswarp.errors import InternalError
from crosswarp.kernel.identifiers import identifier
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import BOOL, FLOAT32, INT32, DType
from crosswarp.tir.expr import (
    Binary,
    Broadcast,
    Call,
    Cast,
    Choice,
    Compare,
    Const,
    Expr,
    Lane,
    Load,
    Pack,
    Ramp,
    Reinterpret,
    Select,
    Var,
)
from crosswarp.tir.names import Names
from crosswarp.tir.visit import walk_exprs

NATIVE = "native."
FLOAT16 = DType("float16")
UINT32 = DType("uint32")

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "truncdiv": "/", "truncmod": "%",
    "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>",
}  # fmt: skip
_LOGICAL_OPERATORS = {"and": "&&", "or": "||", "xor": "!="}
_STAYS_IN_RANGE = {"truncdiv", "truncmod", "and", "or", "xor", "shr"}


def is_narrow(dtype: DType) -> bool:
    """Whether C computes it as an `int`. Vectors are never promoted."""
    return dtype.is_integer and dtype.bits < 32 and dtype.lanes == 1


def mask_type(dtype: DType) -> DType:
    """What comparing two such vectors gives: -1 or 0 in lanes of the same width. Bools are held in 32-bit lanes."""
    return DType(f"int{32 if dtype.is_bool else dtype.bits}").with_lanes(dtype.lanes)


class ExpressionEmitter(ABC):
    scalar_types: ClassVar[Mapping[str, str]]
    long_suffix: ClassVar[str] = "ll"

    def __init__(self, reserved: Iterable[str]) -> None:
        self._names = Names(reserved, identifier)
        self._printed: dict[Expr, Text] = {}
        self._preamble: dict[str, None] = {}

    def name(self, thing: Var | Buffer) -> str:
        return self._names.of(thing, thing.name)

    def declare(self, text: str) -> None:
        """Puts `text` before the kernel, once."""
        self._preamble[text] = None

    def type(self, dtype: DType) -> str:
        if dtype.lanes == 1:
            return self.scalar_types[dtype]
        return self.vector_type(mask_type(dtype) if dtype.is_bool else dtype)

    def text(self, root: Expr) -> Text:
        if root not in self._printed:
            # Children first and without recursion, since an unrolled sum can be thousands deep.
            for expr in walk_exprs(root):
                is_index_of_span = isinstance(expr, Ramp) and expr is not root
                if expr not in self._printed and not is_index_of_span:
                    self._printed[expr] = self._print(expr)
        return self._printed[root]

    def exact(self, expr: Expr) -> Text:
        """Text of the expression's very type, for where that picks an overload."""
        text = self.text(expr)
        return cast(self.type(expr.dtype), text) if text.promoted else text

    def _print(self, expr: Expr) -> Text:
        dtype = expr.dtype
        match expr:
            case Var():
                return Text(self.name(expr))
            case Const(value):
                return self.literal(value, dtype)
            case Load(buffer, (Ramp(base, stride),)) if self.is_span(buffer, stride):
                return self.load_span(buffer, self.text(base), dtype)
            case Load(buffer, (index,)) if index.dtype.lanes == 1:
                return Text(f"{self.name(buffer)}[{self.text(index)}]")
            case Cast(value) if not (dtype.is_bool or value.dtype.is_bool):
                return self.convert(self.text(value), value.dtype, dtype)
            case Reinterpret(value) if dtype.is_float == value.dtype.is_float:
                return self.convert(self.text(value), value.dtype, dtype)
            case Reinterpret(value):
                return self.reinterpret(self.exact(value), value.dtype, dtype)
            case Binary("min" | "max" as op, a, b) if dtype.is_integer:
                return self.extremum(op, a, b)
            case Binary(op, a, b) if op in _OPERATORS:
                return self._binary(op, self.text(a), self.text(b), dtype)
            case Compare(op, a, b):
                return self._compare(op, a, b)
            case Select(condition, then, otherwise) if dtype.lanes > 1:
                mask = self.convert(self.text(condition), mask_type(condition.dtype), mask_type(dtype))
                return self.blend(mask, self.text(then), self.text(otherwise), dtype)
            case Choice(condition, then, otherwise):
                chosen = choice(self.text(condition), self.text(then), self.text(otherwise))
                return replace(chosen, promoted=is_narrow(dtype))
            case Call("neg", (value,)):
                return self._narrowed(prefix("-", self.text(value)), dtype)
            case Call("not", (value,)):
                return self._narrowed(prefix("!" if dtype is BOOL else "~", self.text(value)), dtype)
            case Call("dot4", (a, b, total)):
                return self.dot4(self.text(a), self.text(b), self.text(total))
            case Call(name, args) if name.startswith(NATIVE):
                return call(name.removeprefix(NATIVE), *map(self.exact, args))
            case Broadcast(value):
                return self.broadcast(self._as_lane(value), dtype)
            case Pack(elements):
                return self.pack([self._as_lane(element) for element in elements], dtype)
            case Lane(vector, lane):
                element = Text(self.text(vector).within(Binding.ATOM) + self.lane_suffix(lane))
                return infix(element, "!=", Text("0")) if dtype.is_bool else element
        raise self.not_lowered(expr)

    def not_lowered(self, what: object) -> InternalError:
        return InternalError(f"`{what}` reached {type(self).__name__}, but a pass should have lowered it")

    @staticmethod
    def is_span(buffer: Buffer, stride: Expr) -> bool:
        return buffer.dtype.lanes == 1 and isinstance(stride, Const) and stride.value == 1

    def _binary(self, op: str, a: Text, b: Text, dtype: DType) -> Text:
        if dtype is BOOL:
            return infix(a, _LOGICAL_OPERATORS[op], b)
        if is_narrow(dtype) and op in _STAYS_IN_RANGE:
            return replace(infix(a, _OPERATORS[op], b), promoted=True)
        if is_narrow(dtype) and (dtype.kind, op) in (("uint", "mul"), ("int", "shl")):
            # As `int`s, 65535 * 65535 and -1 << 1 would be undefined.
            a = cast(self.type(UINT32), a)
        return self._narrowed(infix(a, _OPERATORS[op], b), dtype)

    def _compare(self, op: str, a: Expr, b: Expr) -> Text:
        if a.dtype.lanes == 1:
            return infix(self.text(a), op, self.text(b))
        mask = infix(self.text(a), op, self.text(b))
        return self.convert(mask, mask_type(a.dtype), INT32.with_lanes(a.dtype.lanes))

    def _as_lane(self, scalar: Expr) -> Text:
        if scalar.dtype.is_bool:
            return prefix("-", cast(self.type(INT32), self.text(scalar)))
        return self.exact(scalar)

    def _narrowed(self, result: Text, dtype: DType) -> Text:
        return cast(self.type(dtype), result) if is_narrow(dtype) else result

    def literal(self, value: int | float, dtype: DType) -> Text:
        if dtype.is_bool:
            return Text("true" if value else "false")
        if dtype.is_integer:
            suffix = "u" * (dtype.kind == "uint" and dtype.bits >= 32) + self.long_suffix * (dtype.bits == 64)
            if dtype.bits >= 32 and value < -dtype.limits[1]:  # Without its sign, the smallest would not fit.
                return Text(f"{value + 1}{suffix} - 1", Binding.SUM)
            return replace(number(f"{value}{suffix}"), promoted=is_narrow(dtype))
        if dtype is not FLOAT32 and (dtype is FLOAT16 or not math.isfinite(value)):
            return self.convert(self.literal(value, FLOAT32), FLOAT32, dtype)
        if math.isfinite(value):
            return number(_digits(np.float32(value)) + "f" if dtype is FLOAT32 else repr(float(value)))
        magnitude = self.not_finite(math.isnan(value))
        return prefix("-", magnitude) if value < 0 else magnitude

    def not_finite(self, nan: bool) -> Text:
        """NaN or infinity, as a float32."""
        return Text("NAN" if nan else "INFINITY")

    def convert(self, value: Text, source: DType, dtype: DType) -> Text:
        if source is dtype:
            return value
        return cast(self.type(dtype), value) if dtype.lanes == 1 else self.convert_vector(value, dtype)

    def extremum(self, op: str, a: Expr, b: Expr) -> Text:
        return call(op, self.exact(a), self.exact(b))

    def dot4(self, a: Text, b: Text, total: Text) -> Text:
        raise self.not_lowered(call("dot4", a, b, total))

    def broadcast(self, value: Text, dtype: DType) -> Text:
        return self.pack([value] * dtype.lanes, dtype)

    def convert_vector(self, value: Text, dtype: DType) -> Text:
        raise self.not_lowered(f"({dtype}){value}")

    def blend(self, mask: Text, then: Text, otherwise: Text, dtype: DType) -> Text:
        """Picks lane by lane. The lanes of `mask` are as wide as those of the arms."""
        raise self.not_lowered(choice(mask, then, otherwise))

    def load_span(self, buffer: Buffer, start: Text, dtype: DType) -> Text:
        """Consecutive elements as a vector, at any alignment."""
        raise self.not_lowered(f"{buffer.name}[ramp({start})]")

    def store_span(self, buffer: Buffer, start: Text, value: Text, dtype: DType) -> str:
        return f"{self.load_span(buffer, start, dtype)} = {value}"

    @abstractmethod
    def vector_type(self, dtype: DType) -> str: ...

    @abstractmethod
    def pack(self, elements: Sequence[Text], dtype: DType) -> Text: ...

    @abstractmethod
    def lane_suffix(self, lane: int) -> str: ...

    @abstractmethod
    def reinterpret(self, value: Text, source: DType, dtype: DType) -> Text: ...


def _digits(value: np.float32) -> str:
    """The fewest that read back as the same float32."""
    if value == 0 or 1e-4 <= abs(value) < 1e9:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="-")
