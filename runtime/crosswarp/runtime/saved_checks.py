"""Hold the parts of a saved module to one another, so that damage is named at loading and never reaches a driver."""

from collections.abc import Sequence

from crosswarp.kernel.code import Linkage
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.spirv.instructions import decode
from crosswarp.tir import stmt
from crosswarp.tir.expr import Expr
from crosswarp.tir.serialize import fields_are_typed
from crosswarp.tir.verify import Malformed, verify
from crosswarp.tir.visit import inner_stmts, kernels_of

_HOST_STATEMENTS = (stmt.Launch, stmt.LibraryCall, stmt.Require, stmt.Allocate, stmt.For, stmt.If, stmt.Seq)


def check_parts(func: object, plan: object, kernels: Sequence[CompiledKernel]) -> None:
    """Raises Malformed, or CompileError for SPIR-V that is not whole."""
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
    if not isinstance(tir, stmt.Kernel):
        raise Malformed("one of its kernels is no kernel")
    is_spirv = kernel.target.kind.language.name == "spirv"
    parts = {
        "sizes": len(tir.grid) == len(tir.block) == 3 and min(tir.block) > 0,
        "code": isinstance(code.source, str) and bool(code.binary if is_spirv else code.source or code.binary),
        "needs": all(
            need.capability in kernel.target.capabilities and isinstance(need.amount, Expr | None)
            for need in kernel.needs
        ),
        "linkage": code.linkage is None or _links(code.linkage, tir, is_spirv),
    }
    for part, is_right in parts.items():
        if not is_right:
            raise Malformed(f"the {part} of kernel `{tir.name}` cannot be right")
    if is_spirv:
        decode(kernel.spirv)


def _links(linkage: Linkage, tir: stmt.Kernel, is_spirv: bool) -> bool:
    if not fields_are_typed(linkage):
        return False
    if is_spirv and (
        len(linkage.offsets) != len(tir.scalars) or len(linkage.bindings) - len(tir.buffers) not in (0, 1)
    ):
        return False
    # CUDA's dynamic shared memory is no parameter.
    passed = len(tir.buffers) + len(tir.scalars)
    return (
        len(linkage.order) in (passed, passed + len(linkage.shared_bytes))
        and sorted(linkage.order) == list(range(len(linkage.order)))
        and min((*linkage.shared_bytes, *linkage.bindings, *linkage.offsets), default=0) >= 0
    )
