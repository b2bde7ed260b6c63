"""What a back end outside crosswarp builds on, beside `crosswarp.tir` and `crosswarp.te`. See docs/backends.md."""

from crosswarp.backends.interface import Backend
from crosswarp.errors import ArgumentError
from crosswarp.kernel.compiled import Code, CompiledKernel
from crosswarp.passes.context import Context, Pass, each_kernel
from crosswarp.passes.flatten import flatten
from crosswarp.passes.pipeline import PASSES
from crosswarp.passes.simplify_kernel import simplify_kernel
from crosswarp.runtime.driver import Dispatch, Driver
from crosswarp.target import registry
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.kind import TargetKind
from crosswarp.target.language import Language
from crosswarp.target.needs import Need
from crosswarp.tir.accesses import buffers_used
from crosswarp.tir.expr import BLOCK_IDX, THREAD_IDX, Index
from crosswarp.tir.names import Names
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import Instruction, Kernel, Launch, Window, seq
from crosswarp.tir.visit import (
    free_variables,
    in_order,
    inner_stmts,
    loads,
    map_inner_stmts,
    rewrite_stmts,
    substitute,
    walk_stmts,
)

__all__ = [
    "BLOCK_IDX", "PASSES", "THREAD_IDX", "Backend", "Capabilities", "Code", "CompiledKernel", "Context", "Dispatch",
    "Driver", "Index", "Instruction", "Kernel", "Language", "Launch", "Names", "Need", "Pass", "TargetKind", "Window",
    "buffers_used", "each_kernel", "flatten", "free_variables", "in_order", "inner_stmts", "loads", "map_inner_stmts",
    "register", "rewrite_stmts", "seq", "simplify", "simplify_kernel", "substitute", "walk_stmts",
]  # fmt: skip


def register(backend: Backend) -> None:
    """Adds a kind of target to this process alone. The pytest plugin and the commands need an entry point."""
    if not isinstance(backend, Backend):
        raise ArgumentError(f"only a Backend can be registered, not {backend!r}")
    taken = {name for kind in registry.kinds() for name in (kind.name, *kind.aliases)}
    for name in taken.intersection((backend.kind.name, *backend.kind.aliases)):
        raise ArgumentError(f"there is already a target named {name}")
    registry.added.append(backend)
