"""Read from a lowered kernel what it needs of a device, so that nobody keeps a list of what runs where."""

import math
from functools import lru_cache

from crosswarp.target.matrix_units import need_of
from crosswarp.target.needs import Need
from crosswarp.tir.atomics import atomics, orderings
from crosswarp.tir.buffer import SHARED
from crosswarp.tir.construct import const, minimum
from crosswarp.tir.dtype import INT64, DType
from crosswarp.tir.expr import Call, Const, Expr
from crosswarp.tir.magnitude import Magnitudes
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import Barrier, For, Kernel, MatrixStep, Shuffle, Stmt, While
from crosswarp.tir.visit import inner_stmts, walk_exprs, walk_stmts

_TYPES_LIMIT = 2**15 - 1
"""A bound on data that is this high comes from its type, and says nothing of the data."""


def infer_needs(kernel: Kernel) -> tuple[Need, ...]:
    return (*_type_needs(kernel), *_sync_needs(kernel), *_atomic_needs(kernel), *_limit_needs(kernel))


def type_capability(dtype: DType) -> str | None:
    """The capability that a type needs, if it is not one that every device has."""
    if dtype.is_bool or dtype.bits == 32:
        return None
    return f"{'float' if dtype.is_float else 'int'}{dtype.bits}"


def _type_needs(kernel: Kernel) -> list[Need]:
    exprs = list(walk_exprs(kernel.body, *kernel.scalars))
    dtypes = {expr.dtype for expr in exprs}
    dtypes.update(buffer.dtype for buffer in (*kernel.buffers, *kernel.allocations))
    names = sorted(set(filter(None, map(type_capability, dtypes))))
    if any(isinstance(expr, Call) and expr.name == "dot4" for expr in exprs):
        names.append("integer_dot_product")
    return list(map(Need, names))


def _sync_needs(kernel: Kernel) -> list[Need]:
    stmts = list(walk_stmts(kernel.body))
    scopes = {stmt.scope for stmt in stmts if isinstance(stmt, Barrier)}
    used = {
        "subgroup_barrier": "warp" in scopes,
        "subgroup_shuffle": any(isinstance(stmt, Shuffle) for stmt in stmts),
        "grid_barrier": "global" in scopes,
    }
    width = [] if kernel.warp_size is None else [Need("thread_warp_size", const(kernel.warp_size))]
    units = dict.fromkeys(stmt.unit for stmt in stmts if isinstance(stmt, MatrixStep))
    return [*(Need(name) for name, needed in used.items() if needed), *map(need_of, units), *width]


def _atomic_needs(kernel: Kernel) -> list[Need]:
    dtypes = {atomic.var.dtype for atomic in atomics(kernel.body)}
    used = {
        "int64_atomics": not dtypes.isdisjoint(("int64", "uint64")),
        "atomic_float32_add": "float32" in dtypes,
        "atomic_float64_add": "float64" in dtypes,
        "sequential_consistency": any(stmt.order == "seq_cst" for stmt in orderings(kernel.body)),
    }
    return [Need(name) for name, needed in used.items() if needed]


def _limit_needs(kernel: Kernel) -> list[Need]:
    shared = [buffer for buffer in kernel.allocations if buffer.scope == SHARED]
    shared_bytes = sum((buffer.size.astype("int64") * buffer.dtype.nbytes for buffer in shared), const(0))
    return [
        Need("max_threads_per_block", const(math.prod(kernel.block))),
        Need("max_shared_memory_per_block", shared_bytes),
        Need("max_buffers", const(len(kernel.buffers))),
        *(Need("max_blocks_per_axis", extent) for extent in kernel.grid),
        Need("max_loop_iterations", _loop_tests(kernel.body, Magnitudes(kernel))),
    ]


@lru_cache(64)
def has_unknown_turns(kernel: Kernel) -> bool:
    """Whether data decides how long a loop runs. Its need counts one turn, and the engine must count the rest."""
    magnitudes = Magnitudes(kernel)
    loops = (stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, For | While))
    return any(_turns(loop, magnitudes) is None for loop in loops)


def _turns(loop: For | While, magnitudes: Magnitudes) -> Expr | None:
    if isinstance(loop, While):
        return None
    most = magnitudes.above(loop.extent)
    return None if not is_index(loop.extent) and isinstance(most, Const) and most.value >= _TYPES_LIMIT else most


def _loop_tests(stmt: Stmt, magnitudes: Magnitudes) -> Expr:
    """How often one thread can test a loop's condition. Drivers that count also count loops that it runs masked."""
    inside = sum((_loop_tests(inner, magnitudes) for inner in inner_stmts(stmt)), const(0, INT64))
    if not isinstance(stmt, For | While):
        return inside
    loops, turns = sum(isinstance(inner, For | While) for inner in walk_stmts(stmt)), _turns(stmt, magnitudes)
    return minimum((1 if turns is None else turns) * (minimum(inside, 2**31) + 1), 2**56) + loops
