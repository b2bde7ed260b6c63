"""Cut a kernel's body at barriers into regions, and find what must outlive a cut.

Both ways to do without a barrier need this: ending the kernel there, and ending a loop over the threads there.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from crosswarp.passes.sync.lifetimes import Fresh, start_lifetimes_late
from crosswarp.tir.accesses import buffers_used, own_accesses
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.expr import ONE, ZERO, Load
from crosswarp.tir.stmt import NOTHING, For, Kernel, Let, Pragma, Stmt, Store, While, seq, statements
from crosswarp.tir.visit import (
    bound_by,
    free_variables,
    inner_stmts,
    map_inner_stmts,
    substitute,
    walk_stmts,
)

IsCut = Callable[[Stmt], bool]


def holds_cut(stmt: Stmt, is_cut: IsCut) -> bool:
    return any(map(is_cut, walk_stmts(stmt)))


def map_regions(body: Stmt, is_cut: IsCut, change: Callable[[Stmt], Stmt]) -> Stmt:
    """Changes each longest run of statements that holds no cut, and drops the cuts. Pragmas move into the regions."""
    result: list[Stmt] = []
    for cutting, group in groupby(statements(body), key=lambda stmt: holds_cut(stmt, is_cut)):
        if not cutting:
            result.append(change(seq(group)))
            continue
        for stmt in group:
            if isinstance(stmt, Pragma):
                result.append(map_regions(stmt.body, is_cut, _under(stmt, change)))
            elif not is_cut(stmt):
                result.append(map_inner_stmts(stmt, lambda inner: map_regions(inner, is_cut, change)))
    return seq(result)


def _under(pragma: Pragma, change: Callable[[Stmt], Stmt]) -> Callable[[Stmt], Stmt]:
    return lambda region: change(replace(pragma, body=region))


def confine_variables(kernel: Kernel, is_cut: IsCut) -> Kernel:
    """No variable is used beyond its region: it is computed again, or kept in a local buffer."""
    kept: list[Buffer] = []

    def confine(body: Stmt) -> Stmt:
        region: list[Stmt] = []
        beyond: Stmt = NOTHING
        for stmt in reversed(statements(body)):
            if holds_cut(stmt, is_cut):
                region, beyond = [], seq([map_inner_stmts(stmt, confine), *region, beyond])
                continue
            for var in () if isinstance(stmt, For) else bound_by(stmt):
                if var not in free_variables(beyond):
                    continue
                if isinstance(stmt, Let) and not stmt.value.reads_memory:
                    beyond = substitute(beyond, {var: stmt.value})
                else:
                    kept.append(Buffer(var.name, var.dtype, (ONE,), LOCAL))
                    region.insert(0, Store(kept[-1], (ZERO,), var))
                    beyond = substitute(beyond, {var: Load(kept[-1], (ZERO,))})
            if not isinstance(stmt, Let) or stmt.var in free_variables(seq(region)):
                region.insert(0, stmt)
        return seq([*region, beyond])

    body = start_lifetimes_late(confine(kernel.body))
    return replace(kernel, body=body, allocations=(*kernel.allocations, *kept))


def outliving(kernel: Kernel, is_cut: IsCut) -> list[Buffer]:
    """The allocations in which one region may read what another left, or what it left itself an iteration ago."""
    used: set[Buffer] = set()
    found: set[Buffer] = set()

    def visit(body: Stmt, repeats: bool) -> None:
        for cutting, group in groupby(statements(body), key=lambda stmt: holds_cut(stmt, is_cut)):
            run = list(group)
            if not cutting:
                found.update(buffer for buffer in _inherited(seq(run)) if repeats or buffer in used)
                used.update(buffers_used(seq(run)))
                continue
            for stmt in run:
                found.update(access.buffer for access in own_accesses(stmt))
                for inner in inner_stmts(stmt):
                    visit(inner, repeats or isinstance(stmt, For | While))

    visit(kernel.body, repeats=False)
    return [buffer for buffer in kernel.allocations if buffer in found]


def _inherited(body: Stmt) -> set[Buffer]:
    """The buffers that it uses without starting them afresh."""
    fresh: set[Buffer] = set()
    found: set[Buffer] = set()
    for stmt in statements(body):
        if isinstance(stmt, Fresh):
            fresh.add(stmt.buffer)
        own = (access.buffer for access in own_accesses(stmt))
        found |= set(own).union(*map(_inherited, inner_stmts(stmt))) - fresh
    return found
