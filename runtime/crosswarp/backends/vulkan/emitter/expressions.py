"""Compute each expression once, for as long as its value stays available."""

from collections.abc import Iterator
from contextlib import contextmanager

from crosswarp.backends.vulkan.emitter import operations
from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.variables import Variables
from crosswarp.errors import InternalError
from crosswarp.spirv.grammar import Decoration, Op
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import (
    Binary,
    Broadcast,
    Call,
    Cast,
    Compare,
    Const,
    Expr,
    IfThenElse,
    Lane,
    Load,
    Pack,
    Reinterpret,
    Select,
    Var,
)
from crosswarp.tir.stmt import Stmt
from crosswarp.tir.visit import walk_exprs


def _rounds(expr: Expr) -> bool:
    if isinstance(expr, Cast):  # lavapipe 26.2 otherwise drops a cast that a second one seems to undo.
        return expr.value.dtype is not expr.dtype and (expr.value.dtype.is_float or expr.dtype.is_float)
    return isinstance(expr, Binary) and expr.dtype.is_float


def strict_operations(body: Stmt) -> set[Expr]:
    """The float arithmetic that a driver must leave as written, where Vulkan would let it reassociate.

    That is all but `memory + a * b`, the step of a dot product, which may be fused as on the other targets.
    """
    arithmetic = [expr for expr in walk_exprs(body) if _rounds(expr)]
    strict: set[Expr] = set(arithmetic)
    for expr in arithmetic:
        match expr:
            case Binary("add", Load() | Lane(Load()), Binary("mul") as product):
                strict -= {expr, product}
    return strict


class Expressions:
    def __init__(self, blocks: Blocks, variables: Variables, strict: set[Expr]) -> None:
        self._blocks, self._variables, self._strict = blocks, variables, strict
        # What blocks that dominate the current one have computed, oldest first.
        self._known: dict[Expr, int] = dict(variables.values.items())
        self._loaded: dict[Expr, int] = {}

    def bind(self, var: Var, value: int) -> None:
        self._known[var] = value
        self._blocks.layout.name(value, var.name)

    def forget_memory(self) -> None:
        self._loaded = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run, whose values are therefore of no use after it."""
        known, loaded = len(self._known), set(self._loaded)
        yield
        while len(self._known) > known:
            self._known.popitem()
        self._loaded = {expr: value for expr, value in self._loaded.items() if expr in loaded}

    def value(self, root: Expr) -> int:
        # With a stack of its own, since a long chain of fused stages is deeper than Python's.
        pending = [root]
        while pending:
            expr = pending[-1]
            if self._find(expr) is None:
                eager = (expr.condition,) if isinstance(expr, IfThenElse) else expr.children
                operands = [found for child in eager if (found := self._find(child)) is not None]
                if len(operands) < len(eager):
                    pending += reversed(eager)
                    continue
                result = self._compute(expr, operands)
                if expr in self._strict:
                    self._blocks.layout.decorate(result, Decoration.NoContraction)
                (self._loaded if expr.reads_memory else self._known)[expr] = result
            pending.pop()
        return self._known.get(root) or self._loaded[root]

    def _find(self, expr: Expr) -> int | None:
        return self._known.get(expr) or self._loaded.get(expr)

    def element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> int:
        """A pointer."""
        if len(indices) != 1 or indices[0].dtype.lanes != 1:
            raise InternalError(f"SPIR-V takes one scalar index, but `{buffer.name}` is given {indices}")
        # An index is read as signed, whatever its type.
        index = indices[0] if indices[0].dtype.bits >= 32 else Cast(indices[0], INT32)
        return self._variables.element(buffer, self.value(index))

    def _arm(self, expr: Expr) -> int:
        with self.scope():
            return self.value(expr)

    def _compute(self, expr: Expr, operands: list[int]) -> int:
        blocks, dtype = self._blocks, expr.dtype
        match expr:
            case Const(value) | Broadcast(Const(value)):
                return blocks.types.constant(value, dtype)
            case Binary(name) | Compare(name) | Call(name):
                return operations.apply(blocks, name, expr.children[0].dtype, dtype, operands)
            case Load(buffer, indices):
                pointer = self.element(buffer, indices)
                return blocks.compute(Op.Load, dtype, pointer, *self._variables.access(buffer, writes=False))
            case Cast(source):
                return operations.convert(blocks, operands[0], source.dtype, dtype)
            case Reinterpret(source):
                return operands[0] if source.dtype is dtype else blocks.compute(Op.Bitcast, dtype, *operands)
            case Select():
                return blocks.compute(Op.Select, dtype, *operands)
            case IfThenElse(_, then, otherwise):
                incoming = blocks.branch(operands[0], lambda: self._arm(then), lambda: self._arm(otherwise))
                return blocks.compute(Op.Phi, dtype, *incoming)
            case Broadcast(_, lanes):
                return blocks.compute(Op.CompositeConstruct, dtype, *operands * lanes)
            case Pack():
                return blocks.compute(Op.CompositeConstruct, dtype, *operands)
            case Lane(_, lane):
                return blocks.compute(Op.CompositeExtract, dtype, *operands, lane)
        raise InternalError(f"`{expr}` has no value in SPIR-V here")
