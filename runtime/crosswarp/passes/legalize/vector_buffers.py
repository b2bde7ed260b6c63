"""Turn a buffer that is only moved in aligned vectors into a buffer of vectors.

That keeps accumulators in vector registers, and it is the only way to a wide load in CUDA and SPIR-V. There, any
other vector access is taken apart.

A[ramp(i * 4, 1, 4)], acc[6]    ->    A[i], acc[1].lane(2)
A[ramp(i * 3, 1, 2)]            ->    pack(A[i * 3], A[i * 3 + 1])
"""

from collections import defaultdict

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.accesses import position, retyped, store_at_once, with_buffers
from crosswarp.tir.accesses import Access, accesses
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import lane
from crosswarp.tir.expr import Expr, Lane, Load, Pack, Ramp
from crosswarp.tir.polynomial import Polynomial
from crosswarp.tir.stmt import Kernel, Stmt, Store
from crosswarp.tir.visit import rewrite_exprs, rewrite_stmts


def vector_buffers(kernel: Kernel, context: Context) -> Kernel:
    unaligned = context.language.vector_arithmetic
    by_buffer: dict[Buffer, list[Access]] = defaultdict(list)
    for access in accesses(kernel.body):
        by_buffer[access.buffer].append(access)
    widths = {
        buffer: max((index.dtype.lanes for access in own for index in access.indices or ()), default=1)
        for buffer, own in by_buffer.items()
    }
    wide = {
        buffer: retyped(buffer, buffer.dtype.with_lanes(width))
        for buffer, width in widths.items()
        if width > 1
        and (buffer.scope == LOCAL or not unaligned)
        and all(_fits(access, width) for access in by_buffer[buffer])
    }
    if not wide and (unaligned or max(widths.values(), default=1) == 1):
        return kernel

    def load(expr: Expr) -> Expr:
        match expr:
            case Load(buffer, (index,)) if buffer in wide:
                whole, numbers = _within(wide[buffer], index)
                if len(numbers) == whole.dtype.lanes:
                    return whole
                parts = tuple(Lane(whole, number) for number in numbers)
                return parts[0] if len(parts) == 1 else Pack(parts)
            case Load(buffer, (Ramp() as index,)) if not unaligned:
                return Pack(tuple(Load(buffer, (position(index, number),)) for number in range(index.lanes)))
        return expr

    def store(stmt: Stmt) -> Stmt:
        match stmt:
            case Store(buffer, (index,), value) if buffer in wide:
                whole, _ = _within(wide[buffer], index)
                return Store(whole.buffer, whole.indices, value)
            case Store(buffer, (Ramp() as index,), value) if not unaligned:
                indices = [position(index, number) for number in range(index.lanes)]
                return store_at_once(buffer, indices, [lane(value, n) for n in range(index.lanes)], distinct=True)
        return stmt

    return with_buffers(kernel, wide, rewrite_stmts(rewrite_exprs(kernel.body, load), store))


def _locate(index: Expr, width: int) -> tuple[Polynomial, int | None]:
    """The vector in which an access starts, and at which lane if that is a constant."""
    vector, rest = Polynomial.of(index.base if isinstance(index, Ramp) else index).divide(width)
    return vector, rest.constant


def _fits(access: Access, width: int) -> bool:
    if access.indices is None:
        return False
    (index,) = access.indices
    # Part of a vector is reached by reading the whole of it: only in a thread's own memory, and once it is written.
    if index.dtype.lanes < width and (access.buffer.scope != LOCAL or access.writes):
        return False
    first = _locate(index, width)[1]
    return first is not None and first + index.dtype.lanes <= width


def _within(buffer: Buffer, index: Expr) -> tuple[Load, range]:
    vector, first = _locate(index, buffer.dtype.lanes)
    assert first is not None
    return Load(buffer, (vector.to_expr(index.dtype.element),)), range(first, first + index.dtype.lanes)
