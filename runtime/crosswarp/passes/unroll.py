"""Write out unrolled loops, so that local arrays get constant indices and can live in registers.

    for i in unrolled(2): acc[i] = 0.0    ->    acc[0] = 0.0; acc[1] = 0.0

The pragmas `auto_unroll_max_step` and `unroll_explicit` override the build options of those names.
"""

from dataclasses import replace

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.target.options import BuildOptions
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Const
from crosswarp.tir.limits import MOST_STATEMENTS
from crosswarp.tir.stmt import For, If, Kernel, LoopKind, Pragma, Seq, Stmt, While, seq
from crosswarp.tir.visit import map_inner_stmts, refresh, substitute, walk_stmts

PRAGMAS = ("auto_unroll_max_step", "unroll_explicit")


def unroll(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=_unroll(kernel.body, context.options))


def _unroll(stmt: Stmt, options: BuildOptions) -> Stmt:
    if isinstance(stmt, Pragma):
        if stmt.key not in PRAGMAS:
            raise ScheduleError(f"this target knows no pragma {stmt.key!r}; it knows {' and '.join(PRAGMAS)}")
        if not isinstance(stmt.value, int | Const):
            raise ScheduleError(f"the pragma {stmt.key} takes a whole number, not {stmt.value!r}")
        value = type(getattr(BuildOptions, stmt.key))(int(stmt.value))
        return _unroll(stmt.body, replace(options, **{stmt.key: value}))
    stmt = map_inner_stmts(stmt, lambda inner: _unroll(inner, options))
    if not isinstance(stmt, For):
        return stmt
    if not isinstance(stmt.extent, Const):
        return replace(stmt, kind=LoopKind.SERIAL)
    if stmt.kind is not LoopKind.UNROLLED:
        innermost = not any(map(_stays_a_loop, walk_stmts(stmt.body)))
        if not (options.auto_unroll_max_step and innermost and _steps(stmt) <= options.auto_unroll_max_step):
            return stmt
    if not options.unroll_explicit:
        return replace(stmt, kind=LoopKind.UNROLLED)
    if (size := int(stmt.extent) * sum(1 for _ in walk_stmts(stmt.body))) > MOST_STATEMENTS:
        raise ScheduleError(
            f"unrolling `{stmt.var.name}` would write {size} statements; the limit is {MOST_STATEMENTS}"
        )
    return seq(refresh(substitute(stmt.body, {stmt.var: const(i, stmt.var.dtype)})) for i in range(int(stmt.extent)))


def _stays_a_loop(stmt: Stmt) -> bool:
    return isinstance(stmt, While) or (isinstance(stmt, For) and stmt.kind is LoopKind.SERIAL)


def _steps(stmt: Stmt) -> int:
    """How many statements a thread runs."""
    match stmt:
        case Seq(stmts):
            return sum(map(_steps, stmts))
        case If(_, then, otherwise):
            return _steps(then) + _steps(otherwise)
        case For(_, Const(extent), body):
            return int(extent) * _steps(body)
    return 1
