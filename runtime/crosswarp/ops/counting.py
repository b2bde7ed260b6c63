"""Histograms. A block counts its part of the data in shared memory, and then adds its counts to the result."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real

import numpy as np

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.by_hand import Builder, threads_for, up_to
from crosswarp.ops.fusion import with_kernels
from crosswarp.ops.schedules.machine import has_wide_vectors, known
from crosswarp.ops.shapes import NUMBERS, check_one_type, check_tensor, count, define, size_of, unravel, working_type
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv, minimum, select
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import ZERO, Expr
from crosswarp.tir.stmt import Require, Stmt

_THREADS, _ELEMENTS_A_THREAD = 256, 16
_MOST_BINS = 1 << 24
"""Float32 can count them."""

Edge = Callable[[Expr], Expr]


def _compared_as(dtype: DType) -> DType:
    """Wide enough for the edge just past the type's largest integer, as in the range (0, 256) of bytes."""
    return INT32 if dtype.is_integer and dtype.bits < 32 else working_type(dtype)


def _listed_edges(edges: te.Tensor, dtype: DType) -> Edge:
    return lambda i: edges(i).astype(dtype)


def _even_edges(bins: int, span: object, dtype: DType) -> Edge:
    kind, largest = (Real, float(np.finfo(dtype.numpy).max)) if dtype.is_float else (Integral, dtype.limits[1])
    ends = list(span) if isinstance(span, Sequence) and all(isinstance(end, kind) for end in span) else []
    least = -largest if dtype.is_float else dtype.limits[0]
    if len(ends) != 2 or not least <= ends[0] < ends[1] <= largest:
        raise ArgumentError(
            f"with a number of bins, histogram needs range=(low, high), two rising {dtype} numbers, not {span!r}"
        )
    if dtype.is_float:
        low, high = map(float, ends)
        if high - low > largest:
            raise ArgumentError(f"the range {span!r} of histogram is wider than {dtype} can hold")
        return lambda i: select(i < bins, minimum(i.astype(dtype) * ((high - low) / bins) + low, high), high)
    low, (whole, rest) = int(ends[0]), divmod(int(ends[1]) - int(ends[0]), bins)
    # An integer is at or above an edge if it is at or above the edge rounded up. The sum wraps to the right value.
    step = te.const(np.array(whole, "uint64").astype(dtype.numpy)[()])
    wide = INT32 if (rest + 1) * bins < 2**31 else "int64"
    return lambda i: i.astype(dtype) * step + low + ceildiv(i.astype(wide) * rest, bins).astype(dtype)


def _write(x: te.Tensor, edge: Edge, out: te.Tensor, target: Target) -> Stmt:
    ib, dtype = Builder(), _compared_as(x.dtype)
    size, bins, counts = ib.length("histogram", count(x.shape)), out.shape[0].astype(INT32), ib.buffer_ptr(out)
    if bins.variables:
        ib.emit(Require(bins > 0, "histogram takes at least two edges"))
    threads = threads_for(target, _THREADS)
    share = _ELEMENTS_A_THREAD * (_THREADS if has_wide_vectors(target) else threads)
    with ib.kernel(ceildiv(bins, share), (), threads) as (part, _), ib.each(up_to(bins - part * share, share)) as i:
        counts[part * share + i] = 0
    with ib.kernel(ceildiv(size, share), (), threads) as (part, _):
        is_staged = known(bins, share + 1) <= min(share, target.capabilities.max_shared_memory_per_block // 4)
        own = ib.allocate(INT32, bins, "counts", "shared") if is_staged else counts
        if is_staged:
            with ib.each(bins) as i:
                own[i] = 0
        with ib.each(up_to(size - part * share, share)) as i:
            value = ib.let("value", x(*unravel(part * share + i, x.shape)).astype(dtype))
            with ib.if_scope((edge(ZERO) <= value) & (value <= edge(bins))):
                bits = known(bins - 1, INT32.limits[1]).bit_length()
                place = ib.search(0, bins - 1, bits, lambda j: edge(j + 1) <= value)
                if is_staged and threads == 1:
                    own[place] += 1
                else:
                    ib.atomic("add", own, place, 1)
        if is_staged:
            with ib.each(bins) as i:
                ib.atomic("add", counts, i, own[i])
    return ib.get()


def histogram(x: te.Tensor, bins: int | te.Tensor, range: tuple[float, float] | None = None) -> te.Tensor:
    """How many elements of `x` lie in each bin, as int32. `bins` holds rising edges, or is a number of equal bins.

    A bin holds its lower edge, and the last also its upper edge. NaN, and what lies outside the edges, is not counted.
    """
    check_tensor("histogram", x, NUMBERS)
    dtype = _compared_as(x.dtype)
    if isinstance(bins, te.Tensor):
        edges = bins
        check_one_type("histogram", x, edges)
        if edges.ndim != 1 or known(edges.shape[0], 2) < 2 or range is not None:
            raise ArgumentError(f"histogram takes a row of at least two edges, and then no range, unlike `{edges!r}`")
        number, inputs, edge = size_of(te.max(edges.shape[0] - 1, 0)), [x, edges], _listed_edges(edges, dtype)
    elif isinstance(bins, Integral) and 1 <= int(bins) <= _MOST_BINS:
        number, inputs, edge = size_of(int(bins)), [x], _even_edges(int(bins), range, dtype)
    else:
        raise ArgumentError(f"the bins of histogram are a tensor of edges or from 1 to {_MOST_BINS}, not {bins!r}")
    k = te.reduce_axis((0, count(x.shape)), name="k")

    def members(at: Sequence[Expr]) -> Expr:
        value, low, high = x(*unravel(k.var, x.shape)).astype(dtype), edge(at[0]), edge(at[0] + 1)
        inside = (low <= value) & select(at[0] + 1 < number, value < high, value <= high)
        return te.sum(inside.astype(INT32), axis=k)

    return with_kernels(define("histogram", [number], members), inputs, lambda out, on: _write(x, edge, out, on))
