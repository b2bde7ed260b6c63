"""The operators at the top of `topi`. A function here is one whose arguments or meaning differ from ours."""

import functools
from collections.abc import Sequence
from typing import Any

from crosswarp import ArgumentError, ops, te, tir
from crosswarp_tvm import tags
from crosswarp_tvm.arguments import Function, missing, pick
from crosswarp_tvm.expressions import cast, div


def get_const_int(expr: Any) -> int:
    if isinstance(expr, tir.Expr) and not isinstance(expr, tir.Const):
        raise ValueError(f"`{expr}` is not a constant")
    return int(expr)


def get_const_tuple(in_tuple: Sequence[Any]) -> tuple[Any, ...]:
    """Symbolic extents stay as they are."""
    return tuple(int(extent) if isinstance(extent, tir.Const) else extent for extent in in_tuple)


def _combine(name: str, like: Function, formula: Function, *operands: Any) -> Any:
    """`formula` of the operands' elements. `like` is an operator of ours that checks and broadcasts two of them."""
    try:
        shape = getattr(functools.reduce(like, operands), "shape", ())
    except ArgumentError as mistake:
        raise ArgumentError(str(mistake).replace(like.__name__, name, 1)) from None

    def element(x: Any, at: Sequence[tir.Expr]) -> Any:
        if not isinstance(x, te.Tensor):
            return x
        pairs = zip(x.shape, at[len(at) - x.ndim :], strict=True)
        return x(*(0 if isinstance(extent, tir.Const) and extent.value == 1 else index for extent, index in pairs))

    return te.compute(shape, lambda *at: formula(*(element(x, at) for x in operands)), name=name)


def full(shape: Any, dtype: object, fill_value: Any) -> Any:
    return te.compute(shape, lambda *at: tir.const(fill_value, dtype), name="full")


def expand_dims(a: te.Tensor, axis: int, num_newaxis: int = 1) -> te.Tensor:
    first = axis + a.ndim + 1 if -a.ndim - 1 <= axis < 0 else axis
    return ops.expand_dims(a, range(first, first + num_newaxis))


def strided_slice(
    a: te.Tensor, begin: Any, end: Any, strides: Any = None, axes: Any = None, slice_mode: str = "end"
) -> Any:
    """A list that is too short leaves the last axes whole."""
    pick("slice_mode", slice_mode, {"end": None})
    count = max(len(begin), len(end), len(strides or ()))
    begin, end, strides = (
        [*given, *[rest] * count][:count] for given, rest in ((begin, None), (end, None), (strides or (), 1))
    )
    return ops.strided_slice(a, begin, end, strides, axes)


def take(a: te.Tensor, indices: te.Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Any:
    pick("batch_dims", batch_dims, {0: None})
    extent = a.size if axis is None else a.shape[axis]
    wraps = pick("mode of take", mode, {"clip": False, "fast": False, "wrap": True})
    return ops.take(a, ops.mod(indices, extent) if wraps else ops.maximum(indices, 0), axis)


def gather(data: te.Tensor, axis: int, indices: te.Tensor) -> te.Tensor:
    """Along the other axes `indices` may be the shorter."""
    others = [each for each in range(data.ndim) if each != axis % data.ndim]
    ends = [indices.shape[each] for each in others]
    return ops.take_along_axis(ops.strided_slice(data, [0] * len(others), ends, None, others), indices, axis)


def gather_nd(a: te.Tensor, indices: te.Tensor) -> te.Tensor:
    """The first axis of `indices` holds a position, where ours is the last."""
    return ops.gather_nd(a, ops.transpose(indices, [*range(1, indices.ndim), 0]))


def one_hot(indices: te.Tensor, on_value: Any, off_value: Any, depth: int, axis: int, dtype: object) -> te.Tensor:
    """A negative index is in no class."""
    hot = ops.one_hot(ops.where(ops.less(indices, 0), depth, indices), depth, axis, "bool")
    return ops.where(hot, ops.astype(on_value, dtype), ops.astype(off_value, dtype))


def matmul(a: te.Tensor, b: te.Tensor, transp_a: bool = False, transp_b: bool = False, out_dtype: object = None) -> Any:
    return ops.matmul(ops.swapaxes(a, -1, -2) if transp_a else a, ops.swapaxes(b, -1, -2) if transp_b else b, out_dtype)


def astype(x: Any, dtype: object) -> Any:
    return ops.astype(x, dtype) if isinstance(x, te.Tensor) else cast(x, dtype)


def argsort(
    data: te.Tensor, valid_count: Any = None, axis: int = -1, is_ascend: bool = True, dtype: object = "float32"
) -> te.Tensor:
    if valid_count is not None:
        raise missing("`valid_count` for argsort")
    return ops.astype(ops.argsort(data, axis, not is_ascend, "int32"), dtype)


def topk(
    data: te.Tensor,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: object = "int64",
) -> Any:
    """A `k` below 1 keeps the whole axis."""
    values, positions = ops.top_k(data, k if k >= 1 else get_const_int(data.shape[axis]), axis, not is_ascend, "int32")
    indices = ops.astype(positions, dtype)
    return pick("ret_type", ret_type, {"both": [values, indices], "values": values, "indices": indices})


def scatter_nd(data: te.Tensor, indices: te.Tensor, updates: te.Tensor, mode: str) -> te.Tensor:
    """The first axis of `indices` holds a position, where ours is the last."""
    reduction = pick("mode of scatter_nd", mode, {"update": "none", "add": "add"})
    return ops.scatter_nd(data, ops.transpose(indices, [*range(1, indices.ndim), 0]), updates, reduction)


def _scatter(reduction: str) -> Function:
    return lambda data, indices, updates, axis=0: ops.scatter_elements(data, indices, updates, axis, reduction)


def _running(function: Function) -> Function:
    return lambda data, axis=None, dtype=None, exclusive=None: function(
        data, axis, bool(exclusive), dtype=dtype or None
    )


def _same(names: str, tag: str, parameters: str) -> dict[str, Function]:
    return {name: tags.tagged(getattr(ops, name), tag, parameters) for name in names.split()}


def under(tag: str, **functions: Function) -> dict[str, Function]:
    return {name: tags.tagged(function, tag) for name, function in functions.items()}


TOP: dict[str, Function] = {
    **_same(
        "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor isfinite isinf isnan log log2 log10 negative "
        "round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc reinterpret",
        tags.ELEMWISE,
        "x",
    ),
    **_same("clip", tags.ELEMWISE, "x a_min a_max"),
    **_same("bitwise_not logical_not broadcast_to", tags.BROADCAST, "data"),
    **_same(
        "add subtract multiply floor_divide maximum minimum power left_shift right_shift equal not_equal greater "
        "greater_equal less less_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor",
        tags.BROADCAST,
        "lhs rhs",
    ),
    **_same("where", tags.BROADCAST, "condition x y"),
    **_same("transpose squeeze stack repeat tile", tags.INJECTIVE, "a"),
    **_same("reshape", tags.INJECTIVE, "a newshape"),
    **_same("concatenate", tags.INJECTIVE, "a_tuple"),
    **_same("split", tags.INJECTIVE, "ary"),
    **_same("sum prod max min all any", tags.COMM_REDUCE, "data"),
    **{
        name: tags.tagged(functools.partial(getattr(ops, name), dtype="int32"), "comm_reduce_idx", "data")
        for name in ("argmax", "argmin")
    },
    **under(
        tags.ELEMWISE,
        cast=astype,
        identity=lambda x: _combine("identity", ops.add, lambda value: value, x),
        fast_exp=ops.exp,
        fast_tanh=ops.tanh,
        fast_erf=ops.erf,
        full=full,
        full_like=lambda x, fill_value: full(x.shape, x.dtype, fill_value),
        elemwise_sum=lambda xs: _combine("sum", ops.add, lambda first, *rest: sum(rest, first), *xs),
    ),
    **under(
        tags.BROADCAST,
        divide=lambda lhs, rhs: _combine("divide", ops.floor_divide, div, lhs, rhs),
        mod=lambda lhs, rhs: ops.fmod(lhs, rhs),
        floor_mod=lambda lhs, rhs: ops.mod(lhs, rhs),
        expand_dims=expand_dims,
    ),
    **under(
        tags.INJECTIVE,
        flip=lambda a, axis=0: ops.flip(a, axis),
        trilu=lambda data, k, upper: (ops.triu if upper else ops.tril)(data, k),
        strided_slice=strided_slice,
        take=take,
        gather=gather,
        gather_nd=gather_nd,
        one_hot=one_hot,
    ),
    **under("matmul", matmul=lambda a, b, transp_a=False, transp_b=False: matmul(a, b, transp_a, transp_b)),
    **under("sort", sort=lambda data, axis=-1, is_ascend=True: ops.sort(data, axis, not is_ascend)),
    **under("sort", argsort=argsort, topk=topk),
    **under("scatter", scatter=_scatter("none"), scatter_add=_scatter("add"), scatter_nd=scatter_nd),
    "cumsum": _running(ops.cumsum),
    "cumprod": _running(ops.cumprod),
}
