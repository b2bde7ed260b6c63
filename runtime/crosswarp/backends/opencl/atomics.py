"""Atomics and fences in OpenCL C: those of 1.2 where they will do for a whole kernel, and else those of C11."""

from collections.abc import Iterator

from crosswarp.target.needs import Need
from crosswarp.tir.atomics import acquires, is_plain
from crosswarp.tir.stmt import Atomic, Fence, Kernel
from crosswarp.tir.visit import walk_stmts

_SCOPES = {"block": "memory_scope_work_group", "device": "memory_scope_device"}
_BOTH = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
_OLD_NAMES = {"exchange": "xchg", "compare_exchange": "cmpxchg"}
_C11_NAMES = {"load": "load", "store": "store", "exchange": "exchange", "compare_exchange": "compare_exchange_strong"}


def uses_c11(kernel: Kernel) -> bool:
    """The two kinds are not promised to be atomic with each other, so a kernel has one."""
    return any(
        not is_plain(stmt) if isinstance(stmt, Atomic) else stmt.scope == "device" or stmt.order == "seq_cst"
        for stmt in walk_stmts(kernel.body)
        if isinstance(stmt, Atomic | Fence)
    )


def needs(kernel: Kernel) -> Iterator[Need]:
    if uses_c11(kernel):
        yield Need("ordered_atomics")


def old_function(atomic: Atomic) -> str:
    return f"{'atom' if atomic.var.dtype.bits == 64 else 'atomic'}_{_OLD_NAMES.get(atomic.op, atomic.op)}"


def c11_function(atomic: Atomic) -> str:
    return f"atomic_{_C11_NAMES.get(atomic.op, f'fetch_{atomic.op}')}_explicit"


def c11_options(atomic: Atomic) -> list[str]:
    orders = [atomic.order]
    if atomic.op == "compare_exchange":  # One that fails stores nothing, and so releases nothing.
        orders.append("seq_cst" if atomic.order == "seq_cst" else "acquire" if acquires(atomic) else "relaxed")
    return [*(f"memory_order_{order}" for order in orders), _SCOPES[atomic.scope]]


def fence(stmt: Fence, is_c11: bool) -> str:
    if is_c11:
        return f"atomic_work_item_fence({_BOTH}, memory_order_{stmt.order}, {_SCOPES[stmt.scope]})"
    return f"mem_fence({_BOTH})"
