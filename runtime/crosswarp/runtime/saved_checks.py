"""Hold the parts of a saved module to one another, so that damage is named at loading and never reaches a driver."""

from collections.abc import Sequence

from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.tir import stmt
from crosswarp.tir.expr import Expr
from crosswarp.tir.verify import Malformed, verify
from crosswarp.tir.visit import inner_stmts, kernels_of

_HOST_STATEMENTS = (stmt.Launch, stmt.LibraryCall, stmt.Require, stmt.Allocate, stmt.Let, stmt.For, stmt.If, stmt.Seq)


def check_parts(func: object, plan: object, kernels: Sequence[CompiledKernel]) -> None:
    """Raises Malformed."""
    if not (isinstance(func, stmt.PrimFunc) and isinstance(plan, stmt.PrimFunc)):
        raise Malformed("its function or its plan is no function")
    verify(func)
    verify(plan)
    _check_host(plan.body)
    if missing := set(kernels_of(plan)) - {kernel.tir for kernel in kernels}:
        raise Malformed(f"it has no code for kernel `{missing.pop().name}`")
    for kernel in kernels:
        _check_kernel(kernel)


def _check_host(step: stmt.Stmt) -> None:
    if not isinstance(step, _HOST_STATEMENTS):
        raise Malformed(f"its plan holds a {type(step).__name__}")
    for inner in () if isinstance(step, stmt.Launch) else inner_stmts(step):
        _check_host(inner)


def _check_kernel(kernel: CompiledKernel) -> None:
    tir, code = kernel.tir, kernel.code
    parts = {
        "sizes": len(tir.grid) == len(tir.block) == 3 and min(tir.block) > 0,
        "code": isinstance(code.source, str) and bool(code.source or code.binary),
        "needs": all(
            need.capability in kernel.target.capabilities and isinstance(need.amount, Expr | None)
            for need in kernel.needs
        ),
    }
    for part, is_right in parts.items():
        if not is_right:
            raise Malformed(f"the {part} of kernel `{tir.name}` cannot be right")
