"""Fences, and loads and stores that have an order or a scope. docs/memory-model.md gives their meaning."""

from collections.abc import Sequence

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Scope, Site, Space, Trait, Value
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.syntax import Opcode, Operand
from crosswarp.engine.ptx.tables import instruction

ALL_MEMORY = 1 << Space.GLOBAL | 1 << Space.SHARED
SCOPES = {"cta": Scope.BLOCK, "cluster": Scope.BLOCK, "gl": Scope.DEVICE, "gpu": Scope.DEVICE, "sys": Scope.DEVICE}
"""Each block is a cluster of its own."""
ORDERS = {
    "relaxed": (0, 0),
    "acquire": (ALL_MEMORY, 0),
    "release": (0, ALL_MEMORY),
    "acq_rel": (ALL_MEMORY, ALL_MEMORY),
    "sc": (ALL_MEMORY, ALL_MEMORY),
}
ORDERED = frozenset({"volatile", "relaxed", "acquire", "release", "mmio"})
MODIFIERS = " ".join([*ORDERED, *SCOPES])
_PROXIES = "alias async global shared::cta shared::cluster"
_UNFENCED_BARRIER = "cuda_awbarrier_helpers.h"
"""Before sm_80, this header of NVIDIA's waits for its barrier with a volatile read and no fence."""


def ordered_site(c: Context, op: Opcode, action: Action, size: int, traits: int = 0) -> Site:
    acquires, releases = op.choose(ORDERS, ORDERS["relaxed"])
    return c.site(action, size)._replace(
        traits=Trait.STRONG.value | Trait.VOLATILE.value * op.has("volatile") | int(traits),
        scope=op.choose(SCOPES, Scope.DEVICE),
        acquires=acquires,
        releases=releases * (action is not Action.ATOMIC_READ),
    )


def ordered_load(c: Context, op: Opcode, address: Value, type: ir.Type, count: int) -> Sequence[Value]:
    site = ordered_site(c, op, Action.ATOMIC_READ, type.size * count)
    if (site.place.file or "").endswith(_UNFENCED_BARRIER):
        site = site._replace(acquires=ALL_MEMORY, scope=Scope.BLOCK)
    return c.load(address, type, count, site)


def ordered_store(c: Context, op: Opcode, address: Value, values: Sequence[Value]) -> None:
    action = Action.WRITE if op.has("volatile") else Action.ATOMIC_WRITE
    c.store(address, values, ordered_site(c, op, action, values[0].type.size * len(values)))


@instruction("fence membar", " ".join([*ORDERS, *SCOPES]), results=0)
def _fence(c: Context, op: Opcode) -> None:
    acquires, releases = op.choose(ORDERS, ORDERS["acq_rel"])
    scope = op.choose(SCOPES, Scope.DEVICE)
    c.builder.fence(Site(Action.FENCE, c.builder.place, scope=scope, acquires=acquires, releases=releases))


@instruction("fence.proxy membar.proxy", _PROXIES, results=0)
@instruction("fence.mbarrier_init", "release cluster", results=0)
@instruction("griddepcontrol", "launch_dependents wait", results=0)
@instruction("nanosleep pmevent", "mask", results=0)
@instruction("setmaxnreg", "inc dec sync aligned", results=0)
@instruction("prefetch prefetchu applypriority", "global local L1 L2 L2::evict_last L2::evict_normal", results=0)
def _hint(c: Context, op: Opcode, *operands: Operand) -> None:
    """These concern only speed, or other proxies, clusters and launches, of which none runs beside this one."""


@instruction(
    "createpolicy", "range fractional cvt global L2 L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged"
)
def _create_policy(c: Context, op: Opcode, result: Operand, *operands: Operand) -> None:
    c.write(result, ir.Constant(ir.I64, 0))
