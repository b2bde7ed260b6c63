"""Operators that write to positions which come from data."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.values import Converter, Known, counting, filled, integers, shape_of


def _reduced(scatter: Callable[..., Tensor], x: Tensor, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction != "mean":
        return scatter(x, indices, updates, reduction=reduction)
    ones, more = (filled(shape_of(each), 1, "int32") for each in (x, updates))
    counts, sums = scatter(ones, indices, more, reduction="add"), scatter(x, indices, updates, reduction="add")
    return (ops.divide if x.dtype.is_float else ops.floor_divide)(sums, ops.astype(counts, x.dtype))


def _elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return _reduced(partial(ops.scatter_elements, axis=axis), x, indices, updates, reduction)


def _slices(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _reduced(ops.scatter_nd, x, indices, updates, reduction)


def _into_cache(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    places = counting(shape_of(update)[axis], cache.ndim - 1 - axis % cache.ndim)
    if starts is not None:
        places = ops.add(places, ops.expand_dims(starts, range(1, cache.ndim)))
    if mode == "circular":
        places = ops.mod(places, shape_of(cache)[axis])
    return ops.scatter_elements(cache, ops.broadcast_to(places, update.shape), update, axis)


def _max_unpool(
    x: Tensor, indices: Tensor, shape: Known | None = None, *, kernel_shape: Sequence[int], strides: Sequence[int]
) -> Tensor:
    axes = zip(shape_of(x)[2:], strides, kernel_shape, strict=True)
    least = [*shape_of(x)[:2], *((n - 1) * step + width for n, step, width in axes)]
    sizes = least if shape is None else integers(shape)
    zeros = filled([math.prod(sizes)], 0, x.dtype)
    return ops.reshape(ops.scatter_elements(zeros, ops.reshape(indices, -1), ops.reshape(x, -1)), sizes)


CONVERTERS: dict[str, Converter] = {
    "MaxUnpool": _max_unpool,
    "Scatter": _elements,
    "ScatterElements": _elements,
    "ScatterND": _slices,
    "TensorScatter": _into_cache,
}
