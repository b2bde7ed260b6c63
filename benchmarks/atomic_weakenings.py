"""Every way to weaken the scope or the order of one atomic or fence by one step, as the back end would then emit it."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.weakenings import REMOVAL, Mutant
from crosswarp.backends.interface import backend_of
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.tir.atomics import acquires, releases
from crosswarp.tir.buffer import GLOBAL
from crosswarp.tir.construct import binary, select
from crosswarp.tir.expr import Load
from crosswarp.tir.stmt import NOTHING, Atomic, Fence, Let, MemoryOrder, Stmt, Store, seq
from crosswarp.tir.visit import map_inner_stmts, walk_stmts


def as_plain_accesses(atomic: Atomic) -> Stmt:
    old, op, operands = atomic.var, atomic.op, atomic.operands
    read = Let(old, Load(atomic.buffer, atomic.indices))
    if op == "load":
        return read
    if op == "compare_exchange":
        new = select(old.equal(operands[1]), operands[0], old)
    else:
        new = operands[0] if op in ("store", "exchange") else binary(op, old, operands[0])
    return seq([*[read] * (op != "store"), Store(atomic.buffer, atomic.indices, new)])


def _weaker(stmt: Atomic | Fence) -> Iterator[tuple[str, Stmt]]:
    def with_order(order: MemoryOrder) -> Stmt:
        return NOTHING if order == "relaxed" and isinstance(stmt, Fence) else replace(stmt, order=order)

    if stmt.scope == "device":
        yield "has only the block's scope", replace(stmt, scope="block")
    elif isinstance(stmt, Atomic):
        yield (
            f"is a plain access to {'global' if stmt.buffer.scope == GLOBAL else 'shared'} memory",
            as_plain_accesses(stmt),
        )
    both = acquires(stmt) and releases(stmt)
    if stmt.order == "seq_cst":
        yield (
            "is not sequentially consistent",
            with_order("acq_rel" if both else "acquire" if acquires(stmt) else "release"),
        )
    elif isinstance(stmt, Fence) and not both:
        yield REMOVAL, NOTHING
    else:
        if acquires(stmt):
            yield "does not acquire", with_order("release" if both else "relaxed")
        if releases(stmt):
            yield "does not release", with_order("acquire" if both else "relaxed")


def atomic_mutants(kernel: CompiledKernel) -> Iterator[Mutant]:
    """Without those that the language spells as it does the original: CUDA has one fence for every order."""
    if (lowered := kernel.lowered) is None:
        return

    def swap(stmt: Stmt, old: Stmt, new: Stmt) -> Stmt:
        return new if stmt is old else map_inner_stmts(stmt, lambda inner: swap(inner, old, new))

    sites = [stmt for stmt in walk_stmts(lowered.body) if isinstance(stmt, Atomic | Fence)]
    for number, old in enumerate(sites, 1):
        for change, new in _weaker(old):
            changed = replace(lowered, body=swap(lowered.body, old, new))
            code = backend_of(kernel.target.kind).emit(changed, kernel.target, kernel.options)
            if code != kernel.code:
                yield Mutant(f"atomic {number}, `{old}`,", change, replace(kernel, code=code))
