"""The faults that `value_mutation` plants, and how each gets into a test's builds."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from benchmarks.atomic_weakenings import as_plain_accesses
from crosswarp import te
from crosswarp.backends import Backend
from crosswarp.passes import pipeline
from crosswarp.passes.context import Context
from crosswarp.target import registry
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.buffer import GLOBAL, LOCAL
from crosswarp.tir.construct import binary, call, const, maximum, reinterpret, select
from crosswarp.tir.expr import ONE, ZERO, Binary, Cast, Const, Expr, IfThenElse, Load
from crosswarp.tir.float_formats import NARROW_FLOATS
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.operations import BINARY
from crosswarp.tir.stmt import (
    NOTHING,
    Atomic,
    AtomicOp,
    For,
    If,
    Kernel,
    Let,
    MatrixStep,
    PrimFunc,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    seq,
)
from crosswarp.tir.tiles import transposed
from crosswarp.tir.visit import (
    free_variables,
    kernels_of,
    loads,
    map_inner_stmts,
    map_kernels,
    map_own_exprs,
    own_exprs,
    refresh,
    rewriter,
    walk_exprs,
)

LONG = 2000
"""Terms in a reduction that counts as long."""
RUN = 32
"""A tail is what a reduction has left when it takes this many terms at a time."""

StatementFault = Callable[[Stmt, Facts], Iterator[Stmt]]
"""Gives each faulty form of one statement."""


def _with(stmt: Stmt, old: Expr, new: Expr) -> Stmt:
    return map_own_exprs(stmt, rewriter(lambda expr: new if expr is old else expr))


def _accumulates(store: Store) -> bool:
    return any(load.buffer is store.buffer for load in loads(store.value))


def loop_one_short(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, For):
        yield replace(stmt, extent=stmt.extent - 1)


def dropped_guard(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, If) and stmt.otherwise is NOTHING:
        yield stmt.then
    for expr in walk_exprs(*own_exprs(stmt)):
        if isinstance(expr, IfThenElse) and not expr.condition.reads_memory and expr.then.reads_memory:
            yield _with(stmt, expr, expr.then)


def wrong_identity(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Store) and isinstance(stmt.value, Const) and stmt.buffer.scope == LOCAL:
        yield replace(stmt, value=const(int(stmt.value.value == 0), stmt.value.dtype))


def swapped_indices(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for load in loads(*own_exprs(stmt)):
        if len(load.indices) > 1 and load.indices[-1] is not load.indices[-2]:
            yield _with(stmt, load, Load(load.buffer, (*load.indices[:-2], load.indices[-1], load.indices[-2])))


def truncating_division(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for expr in walk_exprs(*own_exprs(stmt)):
        # Of positions, which are not negative where they are used, the two divisions are the same.
        match expr:
            case Binary("floordiv" | "floormod", a, b) if expr.reads_memory and expr.dtype.kind == "int":
                if min(facts.bounds(a)[0], facts.bounds(b)[0]) < 0:
                    yield _with(stmt, expr, Binary(expr.op.replace("floor", "trunc"), expr.a, expr.b))


def float16_accumulation(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    match stmt:
        case Store(value=Binary("add" | "mul") as total) if total.dtype in ("float32", "float64") and _accumulates(
            stmt
        ):
            yield replace(stmt, value=total.astype("float16").astype(total.dtype))


def while_runs_once(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, While):
        yield If(stmt.condition, stmt.body)


def while_takes_a_turn_more(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, While):
        yield seq([stmt, refresh(stmt.body)])


def atomic_is_left_out(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Atomic) and stmt.op != "load":
        yield NOTHING if stmt.op == "store" else replace(stmt, op="load", operands=(), order="relaxed")


def atomic_happens_twice(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Atomic) and stmt.op in ("add", "xor"):
        yield seq([stmt, refresh(stmt)])


def atomic_is_a_load_and_a_store(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Atomic) and stmt.op != "load":
        yield as_plain_accesses(stmt)


_OTHER_ATOMICS: dict[str, AtomicOp] = {
    "add": "exchange", "min": "max", "max": "min", "and": "or", "or": "xor", "xor": "or",
    "exchange": "max", "compare_exchange": "exchange",
}  # fmt: skip


def wrong_atomic(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Atomic) and stmt.op in _OTHER_ATOMICS:
        yield replace(stmt, op=_OTHER_ATOMICS[stmt.op], operands=stmt.operands[:1])


def atomic_gives_the_new_value(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Seq):
        for position, atomic in enumerate(stmt.stmts):
            later = stmt.stmts[position + 1 :]
            if isinstance(atomic, Atomic) and atomic.op in BINARY and atomic.var in free_variables(seq(later)):
                old = atomic.var.fresh()
                new = Let(atomic.var, binary(atomic.op, old, atomic.operands[0]))
                yield seq([*stmt.stmts[:position], replace(atomic, var=old), new, *later])


def wrong_lane(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    match stmt:
        case Shuffle(_, _, source):
            yield replace(stmt, source=source + 1)  # Swapping neighbours would leave a tree's sum as it is.
        case Subgroup(_, "broadcast", (value, lane)):
            yield replace(stmt, operands=(value, lane ^ 1))


_OTHER_SPANS = {"any": "all", "all": "any", "reduce": "inclusive", "inclusive": "exclusive", "exclusive": "inclusive"}


def wrong_vote_or_scan(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, Subgroup) and stmt.op == "ballot":
        yield replace(stmt, operands=(~stmt.operands[0],))
    elif isinstance(stmt, Subgroup) and (span := stmt.op.partition("_")[0]) in _OTHER_SPANS:
        yield replace(stmt, op=stmt.op.replace(span, _OTHER_SPANS[span]))


def _conversions(stmt: Stmt) -> Iterator[Cast]:
    """Of an argument to a narrow float. That of a computed value may be off within the value's bound."""
    for expr in walk_exprs(*own_exprs(stmt)):
        match expr:
            case Cast(Load(buffer)) if expr.dtype.is_narrow_float and buffer.scope == GLOBAL:
                if buffer.dtype in ("float32", "float64"):
                    yield expr


def ties_round_away_from_zero(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for cast in _conversions(stmt):
        bits = reinterpret(cast.value, f"uint{cast.value.dtype.bits}")
        past = select(call("isinf", cast.value), bits, bits | 1)
        yield _with(stmt, cast, reinterpret(past, cast.value.dtype).astype(cast.dtype))


def narrow_denormals_are_flushed(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    for cast in _conversions(stmt):
        is_small = abs(cast.value) < 2.0 ** (1 - NARROW_FLOATS[cast.dtype].bias)
        yield _with(stmt, cast, select(is_small, cast.value * 0, cast.value).astype(cast.dtype))


def matrix_step_is_left_out(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    if isinstance(stmt, MatrixStep) and stmt.name != "load":
        yield NOTHING


def fragment_is_transposed(stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
    """A total that starts as zeros is its own transpose, so not that one."""
    if isinstance(stmt, MatrixStep) and stmt.name == "load" and stmt.use != "total":
        yield replace(stmt, inputs=(transposed(stmt.windows[1]),))


IN_KERNELS: tuple[StatementFault, ...] = (
    loop_one_short,
    dropped_guard,
    wrong_identity,
    swapped_indices,
    truncating_division,
    float16_accumulation,
    ties_round_away_from_zero,
    narrow_denormals_are_flushed,
    matrix_step_is_left_out,
    fragment_is_transposed,
    while_runs_once,
    while_takes_a_turn_more,
    atomic_is_left_out,
    atomic_happens_twice,
    atomic_is_a_load_and_a_store,
    wrong_atomic,
    atomic_gives_the_new_value,
    wrong_lane,
    wrong_vote_or_scan,
)


TermFault = Callable[[Expr], Expr]
"""From the number of a reduction's terms, gives how many of the first are kept."""


def half_of_the_terms_dropped(length: Expr) -> Expr:
    return (length + 1) // 2


def last_term_dropped(length: Expr) -> Expr:
    return length - 1


def tail_of_the_terms_dropped(length: Expr) -> Expr:
    return maximum((length - 1) // RUN, 1) * RUN


IN_REDUCTIONS: dict[TermFault, int] = {
    half_of_the_terms_dropped: 2,
    last_term_dropped: 2,
    tail_of_the_terms_dropped: RUN + 1,
}
"""Each with the number of terms that a reduction must be able to have for it."""


@dataclass(frozen=True)
class Site:
    """A place for a fault. A test that runs again comes to its sites in the same order."""

    fault: str
    description: str
    long: bool = False
    float16: bool = False


Choose = Callable[[Site], bool]
"""Sees each site, and says whether to plant its fault."""


def _name(fault: StatementFault | TermFault) -> str:
    return fault.__name__.replace("_", " ")


def _replaced(plan: PrimFunc, kernel: Kernel, old: Stmt, new: Stmt) -> PrimFunc:
    def swap(stmt: Stmt) -> Stmt:
        return new if stmt is old else map_inner_stmts(stmt, swap)

    return map_kernels(plan, lambda each: replace(each, body=swap(each.body)) if each is kernel else each)


def _in_kernels(choose: Choose, plan: PrimFunc) -> PrimFunc:
    for fault in IN_KERNELS:
        for kernel in kernels_of(plan):
            for old, facts in walk_with_facts(kernel.body, Facts.of(kernel)):
                for new in fault(old, facts):
                    before, after = (str(stmt).partition("\n")[0][:160] for stmt in (old, new))
                    if choose(Site(_name(fault), f"{kernel.name}: `{before}` -> `{after}`")):
                        return _replaced(plan, kernel, old, new)
    return plan


def _reads_float16(op: te.Operation) -> bool:
    return any(tensor.dtype == "float16" or _reads_float16(tensor.op) for tensor in op.input_tensors)


def _in_reduction(choose: Choose, stage: te.Stage) -> None:
    """Changes what the stage computes. The definition, from which the bound is derived, stays as it is."""
    op, position = stage.op, ZERO
    for axis in op.reduce_axis:
        position = position * axis.range.extent + axis.var - axis.range.min
    length = math.prod((axis.range.extent for axis in op.reduce_axis), start=ONE)
    long = isinstance(length, Const) and length.value >= LONG
    description = f"`{op.name}`, a reduction of {length} terms in {op.reduction.dtype}"
    facts = Facts()
    for axis in op.axis:
        facts = facts.in_loop(axis.var, axis.range.extent)
    for fault, least in IN_REDUCTIONS.items():
        if facts.bounds(length)[1] >= least and choose(Site(_name(fault), description, long, _reads_float16(op))):
            kept = op.reduction.condition & (position < fault(length))
            stage.op = op.computed_as(replace(op.reduction, condition=kept).members)


def _forget_builds() -> None:
    """A suite keeps its builds for its next cases."""
    for name, module in list(sys.modules.items()):
        if name.startswith("crosswarp_suites"):
            for each in vars(module).values():
                if hasattr(each, "cache_clear") and each.__name__.endswith("build"):
                    each.cache_clear()


@contextmanager
def _offering_kernels(choose: Choose) -> Iterator[None]:
    """Each once its barriers are placed, while its accesses still have their axes."""

    def plant(plan: PrimFunc, context: Context) -> PrimFunc:
        return _in_kernels(choose, plan)

    def planting(backend: Backend) -> Backend:
        if pipeline.LOOPS[0] not in backend.passes:
            return backend
        at = backend.passes.index(pipeline.LOOPS[0])
        return replace(backend, passes=(*backend.passes[:at], plant, *backend.passes[at:]))

    # With a pass from outside crosswarp, no build comes from the cache.
    backends = tuple(map(planting, registry.registered()))
    with mock.patch.object(registry, "registered", return_value=backends):
        yield


@contextmanager
def _offering_reductions(choose: Choose) -> Iterator[None]:
    """Each at the last moment at which one stage has all of its terms: before it is cached, factored or lowered."""
    builder, offered = sys.modules["crosswarp.build"], set[te.Stage]()
    to_tir = builder.schedule_to_tir

    def offer(stage: te.Stage) -> None:
        if stage not in offered and isinstance(stage.op, te.ComputeOp) and stage.op.reduction is not None:
            offered.add(stage)
            _in_reduction(choose, stage)

    def handing_on(primitive: Callable[..., Any]) -> Callable[..., Any]:
        def through(schedule: te.Schedule, tensor: Any, *args: Any, **named: Any) -> Any:
            offer(schedule[as_tuple(tensor)[0]])
            result = primitive(schedule, tensor, *args, **named)
            offered.add(schedule[as_tuple(result)[0]])
            return result

        return through

    def to_tir_through(schedule: te.Schedule, *args: Any) -> Any:
        for stage in schedule.stages:
            offer(stage)
        return to_tir(schedule, *args)

    primitives: dict[str, Any] = {name: handing_on(getattr(te.Schedule, name)) for name in ("cache_write", "rfactor")}
    with mock.patch.multiple(te.Schedule, **primitives), mock.patch.object(builder, "schedule_to_tir", to_tir_through):
        yield


@contextmanager
def planting(choose: Choose) -> Iterator[None]:
    _forget_builds()
    with _offering_reductions(choose), _offering_kernels(choose):
        yield
