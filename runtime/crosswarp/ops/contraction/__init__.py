"""Sums of products: dense, and its implementations."""

from collections.abc import Callable

from crosswarp import te
from crosswarp.ops.contraction import cpu, gpu, library, matrix, shuffled
from crosswarp.ops.contraction.problem import Dense, dense_problem, dense_workload, is_transposed
from crosswarp.ops.dispatch import Implementation, Operator, dispatch, register
from crosswarp.ops.elementwise import astype
from crosswarp.ops.schedules.machine import known

DENSE = Operator("dense", dense_problem, dense_workload)


def dense(x: te.Tensor, w: te.Tensor, bias: te.Tensor | None = None, out_dtype: object = None) -> te.Tensor:
    """`x @ w.T + bias` over the last two axes, summed in `out_dtype`. Either operand may have leading axes.

    A result in bfloat16 or an 8-bit float is summed in float32, and so is one in float16 on matrix units.
    """
    if (dtype := dense_problem(x, w, bias, out_dtype).dtype).is_narrow_float:
        return astype(dispatch(DENSE, x, w, bias, "float32"), dtype)
    return dispatch(DENSE, x, w, bias, out_dtype)


def _from_rows(rows: int, priority: int) -> Callable[[Dense], int]:
    """A priority that holds from this many rows on, and for a symbolic number of them."""
    return lambda problem: priority if known(problem.rows, rows) >= rows else -priority


def _worth_panels(problem: Dense) -> int:
    """Rows that are multiplied a vector at a time must lie along memory."""
    return 1 if is_transposed(problem.x) or is_transposed(problem.w) else _from_rows(32, 1)(problem)


for _implementation in (
    Implementation("dense_naive.generic", DENSE, gpu.thread_per_output),
    Implementation("dense_small_batch.gpu", DENSE, gpu.block_per_output),
    Implementation("dense_large_batch.gpu", DENSE, gpu.shared_tiles, priority=_from_rows(32, 1)),
    Implementation("dense_int8.gpu", DENSE, gpu.dot_products, gpu.takes_dot_products, lambda problem: 2),
    Implementation("dense_matrix.gpu", DENSE, matrix.matrix_tiles, priority=_from_rows(8, 3), suits=matrix.has_units),
    Implementation("dense_cublas.cuda", DENSE, library.cublas, library.takes_cublas, library="cublas"),
    Implementation("dense_nopack.cpu", DENSE, cpu.unpacked),
    Implementation("dense_pack.cpu", DENSE, cpu.packed, priority=_worth_panels),
    Implementation(
        "dense_shuffle.cpu", DENSE, shuffled.shuffled_rows, priority=_from_rows(16, 2), suits=shuffled.suits
    ),
):
    register(_implementation)
