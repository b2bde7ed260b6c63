"""A kernel as micro-operations: one operation each, on named values, inside structured loops and branches."""

import re
from typing import NamedTuple

from crosswarp import UnsupportedError, tir
from crosswarp.backends import Instruction, Kernel, Names, Window, inner_stmts
from crosswarp_npu.layout import layout

_SCALAR = {
    **{name: name for name in ("add", "sub", "mul", "min", "max", "and", "or")},
    "floordiv": "div",
    "floormod": "mod",
    "<": "lt",
    "<=": "le",
    "==": "eq",
    "!=": "ne",
}
OPENERS = ("loop", "fork", "if")
"""Each lasts until its `end`."""


class Uop(NamedTuple):
    name: str
    operands: tuple[str, ...] = ()
    """The result first. `%i` is a value, `#1.5` an immediate, and `@a[start; extent:stride ...]` a window."""

    def __str__(self) -> str:
        return f"{self.name} {', '.join(self.operands)}".rstrip()


def microcode(kernel: Kernel) -> list[Uop]:
    return _Writer(kernel).uops


def listing(uops: list[Uop]) -> str:
    lines, depth = [], 0
    for uop in uops:
        depth -= uop.name == "end"
        lines.append("    " * depth + str(uop))
        depth += uop.name in OPENERS
    return "\n".join(lines) + "\n"


def identifier(name: str) -> str:
    return re.sub(r"[^\w.]", "_", name, flags=re.ASCII) or "_"


class _Writer:
    def __init__(self, kernel: Kernel) -> None:
        self.uops: list[Uop] = []
        self._names = Names(spell=identifier)
        self._known: dict[tir.Expr, str] = {}
        """The values that are at hand here."""
        for array in kernel.buffers:
            self._emit(".array", self._buffer(array), array.dtype)
        for var in kernel.scalars:
            self._emit(".size", self._bind(var))
        for each in layout(kernel):
            buffer = each.buffer
            self._emit(".buffer", self._buffer(buffer), buffer.dtype, buffer.scope, str(each.address), str(each.size))
        self._statement(kernel.body)

    def _emit(self, name: str, *operands: str) -> None:
        self.uops.append(Uop(name, operands))

    def _buffer(self, buffer: tir.Buffer) -> str:
        return "@" + self._names.of(buffer, buffer.name)

    def _bind(self, var: tir.Var) -> str:
        self._known[var] = "%" + self._names.of(var, var.name)
        return self._known[var]

    def _statement(self, stmt: tir.Stmt) -> None:
        match stmt:
            case Instruction(name, outputs, inputs):
                self._emit(name, *map(self._operand, (*outputs, *inputs)))
            case tir.For(var, extent, body, kind):
                count = self._value(extent)
                self._block(body, "fork" if kind is tir.LoopKind.PARALLEL else "loop", self._bind(var), count)
            case tir.If(condition, then, otherwise):
                self._block(then, "if", self._value(condition))
                if not isinstance(otherwise, tir.Seq) or otherwise.stmts:
                    self._block(otherwise, "if", self._value(~condition))
            case tir.Let(var, value):
                self._known[var] = self._value(value)
            case _:
                for inner in inner_stmts(stmt):
                    self._statement(inner)

    def _block(self, body: tir.Stmt, *opener: str) -> None:
        outside = dict(self._known)
        self._emit(*opener)
        self._statement(body)
        self._emit("end")
        self._known = outside

    def _operand(self, operand: Window | tir.Expr) -> str:
        if not isinstance(operand, Window):
            assert isinstance(operand, tir.Const)
            return f"#{operand.value!r}"
        start, pairs = self._value(operand.start.indices[0]), zip(operand.shape, operand.strides, strict=True)
        axes = "".join(f" {self._value(extent)}:{self._value(stride)}" for extent, stride in pairs)
        return f"{self._buffer(operand.buffer)}[{start};{axes}]"

    def _value(self, expr: tir.Expr) -> str:
        """The sequencer computes positions and sizes, in integers that never wrap. It cannot see data."""
        if expr in self._known:
            return self._known[expr]
        if expr.dtype not in ("int32", "int64", "bool"):
            raise _unsupported(expr)
        match expr:
            case tir.Const(value):
                return str(int(value))
            case tir.Cast(inner, dtype) if dtype.bits >= inner.dtype.bits and not inner.dtype.is_float:
                return self._value(inner)
            case tir.Binary(op) | tir.Compare(op) if op in _SCALAR:
                name, operands = _SCALAR[op], [*map(self._value, expr.children)]
            case tir.Call("neg", (inner,)):
                name, operands = "sub", ["0", self._value(inner)]
            case tir.Call("not", (inner,)) if expr.dtype.is_bool:
                name, operands = "eq", ["0", self._value(inner)]
            case tir.Select() | tir.IfThenElse():
                name, operands = "select", [*map(self._value, expr.children)]
            case _:
                raise _unsupported(expr)
        self._known[expr] = "%" + self._names.of(object(), "t")
        self._emit(name, self._known[expr], *operands)
        return self._known[expr]


def _unsupported(expr: tir.Expr) -> UnsupportedError:
    return UnsupportedError("scalar_compute", f"the sequencer of npu cannot compute `{expr}`")
