"""The rules that every function obeys, before and after each pass."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from crosswarp.tir import atomics, subgroups, tiles
from crosswarp.tir.buffer import GLOBAL, Buffer
from crosswarp.tir.dtype import BOOL, INT32, INT64
from crosswarp.tir.expr import (
    BLOCK_IDX,
    LANE_IDX,
    THREAD_IDX,
    WARP_IDX,
    Binary,
    Broadcast,
    Builtin,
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
from crosswarp.tir.operations import BINARY, COMPARISONS, FUNCTIONS
from crosswarp.tir.stmt import (
    Allocate,
    AllReduce,
    Atomic,
    Fence,
    For,
    If,
    Instruction,
    Kernel,
    Launch,
    Let,
    LibraryCall,
    LoopKind,
    MultiplyAccumulate,
    PrimFunc,
    Require,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
)
from crosswarp.tir.visit import bound_by, in_order, inner_stmts, own_exprs, walk_exprs


class Malformed(Exception):
    """Whoever verifies knows whose mistake this is, and raises ScheduleError or InternalError in its place."""


def verify(func: PrimFunc) -> None:
    for param in func.params:
        _check(sum(param is other for other in func.params) == 1, f"`{param.name}` is an argument twice")
    buffers = [param for param in func.params if isinstance(param, Buffer)]
    scope = _Scope(func.sizes | {param for param in func.params if isinstance(param, Var)}, frozenset(buffers))
    scope.check_exprs(extent for buffer in buffers for extent in buffer.shape)
    scope.check_stmt(func.body)


def _check(holds: bool, complaint: str) -> None:
    if not holds:
        raise Malformed(complaint)


@dataclass(frozen=True)
class _Scope:
    variables: frozenset[Var]
    buffers: frozenset[Buffer]
    ever_bound: set[Var] = field(default_factory=set)
    in_kernel: bool = False

    def binding(self, variables: Iterable[Var]) -> _Scope:
        new = frozenset(variables)
        for var in new:
            _check(isinstance(var, Builtin) or var not in self.ever_bound, f"`{var.name}` is bound twice")
        self.ever_bound.update(new)
        return replace(self, variables=self.variables | new) if new else self

    def check_exprs(self, exprs: Iterable[Expr]) -> None:
        roots = list(exprs)
        for var in in_order(frozenset().union(*(root.variables for root in roots)) - self.variables):
            raise Malformed(
                f"`{var.name}` is neither an argument, nor a size in one's shape, nor bound where it is used"
            )
        for expr in walk_exprs(*roots):
            if isinstance(expr, Load):
                self.check_access(expr.buffer, expr.indices)
            elif not _well_typed(expr):
                raise Malformed(f"`{expr}` is ill-typed: its operands are {[c.dtype for c in expr.children]}")

    def check_access(self, buffer: Buffer, indices: tuple[Expr, ...]) -> None:
        name = f"`{buffer.name}`"
        _check(buffer in self.buffers, f"{name} is neither an argument nor allocated where it is used")
        _check(len(indices) in (1, len(buffer.shape)), f"{name} has {len(buffer.shape)} axes, not {len(indices)}")
        _check(all(index.dtype.element in (INT32, INT64) for index in indices), f"an index of {name} is no integer")
        _check(len({index.dtype.lanes for index in indices} - {1}) <= 1, f"the indices of {name} differ in lanes")

    def check_stmt(self, stmt: Stmt) -> None:
        operands = (*stmt.reducer.left, *stmt.reducer.right) if isinstance(stmt, AllReduce) else ()
        (replace(self, variables=self.variables | set(operands)) if operands else self).check_exprs(own_exprs(stmt))
        scope = self
        match stmt:
            case Store(buffer, indices, value):
                self.check_access(buffer, indices)
                wanted = buffer.dtype_at(indices)
                _check(value.dtype is wanted, f"{value.dtype} is stored in `{buffer.name}`, which takes {wanted}")
            case Let(var, value) | Shuffle(var, value):
                _check(var.dtype is value.dtype, f"`{var.name}` is {var.dtype}, but is bound to {value.dtype}")
            case Atomic() | Fence():
                if isinstance(stmt, Atomic):
                    self.check_access(stmt.buffer, stmt.indices)
                if mistake := atomics.complaint(stmt):
                    raise Malformed(mistake)
            case Subgroup() if mistake := subgroups.complaint(stmt):
                raise Malformed(mistake)
            case If(condition) | While(condition) | Require(condition):
                _check(condition.dtype is BOOL, f"a condition is {condition.dtype}, not bool")
            case For(var, extent, _, kind):
                _check(var.dtype is extent.dtype, f"`{var.name}` is {var.dtype}, but its extent is {extent.dtype}")
                _check(isinstance(var, Builtin) == (kind is LoopKind.THREAD), f"`{var.name}` runs over {kind.value}")
                scope = self.binding([var])
            case Allocate(buffer):
                self.check_exprs(buffer.shape)
                scope = replace(self, buffers=self.buffers | {buffer})
            case AllReduce(results, reducer, values, axes):
                types = {tuple(x.dtype for x in row) for row in (results, values, reducer.results, reducer.identity)}
                _check(len(types) == 1, f"an allreduce mixes the types {sorted(types)}")
                _check(set(axes) <= self.variables & set(THREAD_IDX), "an allreduce is not over bound thread axes")
            case MultiplyAccumulate():
                if mistake := tiles.complaint(stmt, may_have_moved=self.in_kernel):
                    raise Malformed(mistake)
            case Instruction(name):
                for window in stmt.windows:
                    which = f"a window of `{name}` on `{window.buffer.name}`"
                    _check(len(window.shape) == len(window.strides), f"{which} needs a stride for each extent")
                    sizes = (*window.shape, *window.strides)
                    _check(all(size.dtype in (INT32, INT64) for size in sizes), f"a size of {which} is no integer")
            case Launch(kernel):
                self.check_kernel(kernel)
            case LibraryCall(name):
                for buffer in stmt.buffers:
                    known = buffer in self.buffers and buffer.scope == GLOBAL
                    _check(known, f"the host has no `{buffer.name}` to give to `{name}`")
        for inner in inner_stmts(stmt):
            scope.check_stmt(inner)
            if isinstance(stmt, Seq) and not isinstance(inner, For):
                scope = scope.binding(bound_by(inner))

    def check_kernel(self, kernel: Kernel) -> None:
        self.check_exprs([*kernel.scalars, *kernel.grid])
        for buffer in kernel.buffers:
            _check(buffer.storage in self.buffers, f"the host has no `{buffer.name}` to give to `{kernel.name}`")
        for buffer in kernel.allocations:
            _check(buffer.scope != GLOBAL, f"`{buffer.name}` is global, but a kernel can allocate only shared or local")
        builtins = (*BLOCK_IDX, *THREAD_IDX, *((WARP_IDX, LANE_IDX) if kernel.warp_size else ()))
        inside = _Scope(frozenset((*kernel.scalars, *builtins)), frozenset((*kernel.buffers, *kernel.allocations)))
        replace(inside, in_kernel=True).check_stmt(kernel.body)


def _well_typed(expr: Expr) -> bool:
    match expr:
        case Var():
            return True
        case Const(value, dtype):
            return dtype.lanes == 1 and isinstance(value, float) == dtype.is_float
        case Binary(op, a, b):
            return op in BINARY and a.dtype is b.dtype and a.dtype.kind in BINARY[op].kinds
        case Compare(op, a, b):
            return op in COMPARISONS and a.dtype is b.dtype
        case Cast(value, dtype):
            return value.dtype.lanes == dtype.lanes
        case Reinterpret(value, dtype):
            return (value.dtype.lanes, value.dtype.bits) == (dtype.lanes, dtype.bits)
        case Choice(condition, then, otherwise):
            lanes = then.dtype.lanes if isinstance(expr, Select) else 1
            return condition.dtype is BOOL.with_lanes(lanes) and then.dtype is otherwise.dtype
        case Call(name, args) if name in FUNCTIONS:
            return len(args) == FUNCTIONS[name].arity and args[0].dtype.kind in FUNCTIONS[name].kinds
        case Call(name):
            return name.startswith("native.")
        case Ramp() | Broadcast() | Pack():
            return expr.dtype.lanes > 1 and all(child.dtype is expr.dtype.element for child in expr.children)
        case Lane(vector, lane):
            return vector.dtype.lanes > 1 and 0 <= lane < vector.dtype.lanes
    return False
