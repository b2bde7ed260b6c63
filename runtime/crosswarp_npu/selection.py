"""Turn each loop nest under a `copy` or `compute` pragma into one instruction on strided windows.

    for i in range(4): for j in range(8):
        if j < n: T[i * 8 + j] = A[j * 4 + i]    ->    T[0; 4:8 min(8, n):1] = dma.load(A[0; 4:1 min(8, n):4])

A guard at the end of a loop shortens the window. Loops that no window can express stay around the instruction, so
the pragma promises that iterations which store different elements may run in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from crosswarp import ScheduleError, te, tir
from crosswarp.backends import (
    Context,
    Instruction,
    Kernel,
    Window,
    loads,
    map_inner_stmts,
    rewrite_stmts,
    simplify,
    substitute,
)
from crosswarp_npu.machine import ACC, BINARY, COMPUTE, COPY, HOST, INSTRUCTIONS, UNARY

Source = tir.Load | tir.Const
_ZERO, _ONE = tir.const(0), tir.const(1)


def select_instructions(kernel: Kernel, context: Context) -> Kernel:
    def rule(stmt: tir.Stmt) -> tir.Stmt:
        return _lower(stmt.body, stmt.key) if isinstance(stmt, tir.Pragma) else stmt

    return replace(kernel, body=rewrite_stmts(kernel.body, rule))


def vector_operation(value: tir.Expr) -> tuple[str, Sequence[Source]] | None:
    """The instruction of the vector unit that computes `value`, with its inputs."""
    operands: Sequence[tir.Expr]
    match value:
        case tir.Const():
            name, operands = "fill", [value]
        case tir.Binary(op) if op in BINARY:
            name, operands = f"vector.{op}", value.children
        case tir.Call(op, args) if op in UNARY:
            name, operands = f"vector.{op}", args
        case _:
            name, operands = "vector.convert", [value]
    # Each input is converted to the output's type as it is read.
    bare = [each.value if isinstance(each, tir.Cast) else each for each in operands]
    sources = [each for each in bare if isinstance(each, Source)]
    return (name, sources) if len(sources) == len(operands) else None


def factors(value: tir.Expr) -> Sequence[tir.Load]:
    """The two elements of which `value` is the product, or none."""
    name, sources = vector_operation(value) or ("", ())
    found = [each for each in sources if isinstance(each, tir.Load)]
    return found if name == "vector.mul" and len(found) == 2 else ()


@dataclass
class _Nest:
    """Loops and guards around one store. `take` moves a loop into the windows."""

    loops: list[tir.For]
    conditions: list[tir.Expr]
    store: tir.Store
    extents: dict[tir.Var, tir.Expr] = field(default_factory=dict)

    def take(self, loop: tir.For) -> bool:
        var, inner = loop.var, {loop.var, *self.extents}
        indices = [*self.store.indices, *(load.indices[0] for load in loads(self.store.value))]
        if loop.kind is not tir.LoopKind.SERIAL or any(var in other.extent.variables for other in self.loops):
            return False
        if any(inner & _stride(index, var).variables for index in indices):
            return False
        extent, guards = loop.extent, [each for each in self.conditions if var in each.variables]
        for guard in guards:
            if not (isinstance(guard, tir.Compare) and guard.op in ("<", "<=")):
                return False
            room = guard.b - guard.a + int(guard.op == "<=")
            if not _equals(_stride(room, var), -1):
                return False
            extent = te.min(extent, simplify(substitute(room, {var: tir.const(0, var.dtype)})))
        if any(var in taken.variables for taken in self.extents.values()):
            return False
        self.conditions = [each for each in self.conditions if var not in each.variables]
        self.extents[var] = extent
        return True

    def window(self, access: tir.Load, axes: Sequence[tir.Var | None]) -> Window:
        """None stands for an axis of one element."""
        (index,) = access.indices
        start = simplify(substitute(index, {var: tir.const(0, var.dtype) for var in self.extents}))
        shape = tuple(_ONE if var is None else self.extents[var] for var in axes)
        strides = tuple(_ZERO if var is None else _stride(index, var) for var in axes)
        return Window(tir.Load(access.buffer, (start,)), shape, strides)

    def around(self, stmt: tir.Stmt) -> tir.Stmt:
        for condition in reversed(self.conditions):
            stmt = tir.If(condition, stmt)
        for loop in reversed(self.loops):
            stmt = stmt if loop.var in self.extents else replace(loop, body=stmt)
        return stmt


def _lower(stmt: tir.Stmt, pragma: str) -> tir.Stmt:
    loops, conditions, inner = [], [], stmt
    while isinstance(inner, tir.For) or (isinstance(inner, tir.If) and not _has_otherwise(inner)):
        if isinstance(inner, tir.For):
            loops.append(inner)
            inner = inner.body
        else:
            conditions += _conjuncts(inner.condition)
            inner = inner.then
    if not isinstance(inner, tir.Store):
        return map_inner_stmts(stmt, lambda each: _lower(each, pragma))
    target = tir.Load(inner.buffer, inner.indices)
    if any(load.buffer is inner.buffer and load is not target for load in loads(inner.value)):
        raise ScheduleError(f"`{inner}` reads other elements of what it writes, which no instruction of npu may")
    if any(load.indices[0].reads_memory for load in (target, *loads(inner.value))):
        raise ScheduleError(f"`{inner}` takes a position from memory, which npu cannot")
    nest = _Nest(loops, conditions, inner)
    return nest.around(_copy(nest, target) if pragma == COPY else _computation(nest, target))


def _copy(nest: _Nest, target: tir.Load) -> Instruction:
    source = nest.store.value
    if not isinstance(source, tir.Load):
        raise ScheduleError(f"`{nest.store}` is marked as a copy, but computes; tensorize it or mark it `{COMPUTE}`")
    to, origin = target.buffer.scope, source.buffer.scope
    if HOST in (to, origin) and {to, origin} <= {HOST, ACC}:
        raise ScheduleError(
            f"no instruction copies `{source.buffer.name}` in {origin} to `{target.buffer.name}` in {to}; "
            "stage it through one of buffer0 to buffer3"
        )
    within = "acc.copy" if ACC in (to, origin) else "buffer.copy"
    return _elementwise(nest, "dma.load" if origin == HOST else "dma.store" if to == HOST else within, target, [source])


def _computation(nest: _Nest, target: tir.Load) -> Instruction:
    value = nest.store.value
    if isinstance(value, tir.Binary) and value.op == "add" and value.a is target and (pair := factors(value.b)):
        return _gemm(nest, target, *pair)
    if (operation := vector_operation(value)) is None:
        raise ScheduleError(f"no single instruction of npu computes `{nest.store}`; give each operation a stage")
    return _elementwise(nest, operation[0], target, operation[1])


def _elementwise(nest: _Nest, name: str, target: tir.Load, sources: Sequence[Source]) -> Instruction:
    axes: list[tir.Var] = []
    for loop in reversed(nest.loops):
        if len(axes) < INSTRUCTIONS[name].max_rank and _moves(target, loop.var) and nest.take(loop):
            axes.insert(0, loop.var)
    inputs = tuple(nest.window(each, axes) if isinstance(each, tir.Load) else each for each in sources)
    return Instruction(name, (nest.window(target, axes),), inputs)


def _gemm(nest: _Nest, target: tir.Load, a: tir.Load, b: tir.Load) -> Instruction:
    """A loop's role follows from which of the three operands it moves."""
    roles: dict[tuple[bool, ...], tir.Var | None] = dict.fromkeys(
        [(True, True, False), (True, False, True), (False, True, True)]
    )
    for loop in reversed(nest.loops):
        role = tuple(_moves(access, loop.var) for access in (target, a, b))
        if role in roles and roles[role] is None and nest.take(loop):
            roles[role] = loop.var
    m, n, k = roles.values()
    return Instruction("gemm.acc", (nest.window(target, [m, n]),), (nest.window(a, [m, k]), nest.window(b, [n, k])))


def _moves(access: tir.Load, var: tir.Var) -> bool:
    return var in access.indices[0].variables


def _stride(index: tir.Expr, var: tir.Var) -> tir.Expr:
    return simplify(substitute(index, {var: var + 1}) - index)


def _equals(expr: tir.Expr, number: int) -> bool:
    return isinstance(expr, tir.Const) and expr.value == number


def _has_otherwise(branch: tir.If) -> bool:
    return not isinstance(branch.otherwise, tir.Seq) or bool(branch.otherwise.stmts)


def _conjuncts(condition: tir.Expr) -> list[tir.Expr]:
    if isinstance(condition, tir.Binary) and condition.op == "and":
        return [*_conjuncts(condition.a), *_conjuncts(condition.b)]
    return [condition]
