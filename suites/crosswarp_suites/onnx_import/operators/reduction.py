"""Reductions, positions of extremes, and running totals."""

import math
from collections.abc import Callable

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.values import Converter, Known, counting, integers, shape_of


def _reduction(operator: Callable[..., Tensor]) -> Converter:
    def convert(x: Tensor, axes: Known | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        listed = [] if axes is None else integers(axes)
        return operator(x, listed if listed or noop_with_empty_axes else None, bool(keepdims))

    return convert


def _position(operator: Callable[..., Tensor]) -> Converter:
    def convert(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        return operator(x, axis, bool(keepdims), bool(select_last_index))

    return convert


def _running(operator: Callable[..., Tensor]) -> Converter:
    def convert(x: Tensor, axis: Known, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        return operator(x, axis.item(), bool(exclusive), bool(reverse))

    return convert


def _hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return ops.one_hot(ops.argmax(x, axis, dtype="int32"), shape_of(x)[axis], axis, x.dtype)


def _log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    """Each prefix is a row of its own, since no one shift serves them all."""
    length = shape_of(x)[axis]
    rows = ops.expand_dims(ops.swapaxes(x, axis, -1), -2)
    prefixes = ops.where(ops.less_equal(counting(length), counting(length, 1)), rows, -math.inf)
    return ops.swapaxes(ops.logsumexp(prefixes, -1), axis, -1)


def _top_k(x: Tensor, k: Known, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    return ops.top_k(x, k.item(), axis, bool(largest))


CONVERTERS: dict[str, Converter] = {
    "ArgMax": _position(ops.argmax),
    "ArgMin": _position(ops.argmin),
    "CumProd": _running(ops.cumprod),
    "CumSum": _running(ops.cumsum),
    "Hardmax": _hardmax,
    "LogCumSumExp": _log_cum_sum_exp,
    "ReduceL1": _reduction(lambda x, *how: ops.norm(x, *how, ord=1)),  # type: ignore[misc]
    "ReduceL2": _reduction(ops.norm),
    "ReduceLogSum": _reduction(lambda x, *how: ops.log(ops.sum(x, *how))),
    "ReduceLogSumExp": _reduction(ops.logsumexp),
    "ReduceMax": _reduction(ops.max),
    "ReduceMean": _reduction(ops.mean),
    "ReduceMin": _reduction(ops.min),
    "ReduceProd": _reduction(ops.prod),
    "ReduceSum": _reduction(ops.sum),
    "ReduceSumSquare": _reduction(lambda x, *how: ops.sum(ops.square(x), *how)),
    "TopK": _top_k,
}
