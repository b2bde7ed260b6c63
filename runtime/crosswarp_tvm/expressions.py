"""The names of `te` and `tir` that ours lack, or that take other arguments."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from crosswarp import ScheduleError, te, tir
from crosswarp_tvm.arguments import Function, as_tuple, missing, whole, with_whole_extents


def as_expr(value: Any) -> tir.Expr:
    if isinstance(value, te.IterVar):
        return value.var
    return value if isinstance(value, tir.Expr) else tir.const(value)


def cast(value: Any, dtype: object) -> tir.Expr:
    """A Python float is rounded once, straight to `dtype`."""
    return (tir.const(value, "float64") if isinstance(value, float) else as_expr(value)).astype(dtype)


_FUNCTIONS = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh dot4 erf exp exp2 expm1 floor fma hypot isinf "
    "isnan log log10 log1p log2 neg not popcount pow round rsqrt sigmoid sin sinh sqrt tan tanh trunc"
)
_C_NAMES = {"dp4a": "dot4", "fabs": "abs", "rint": "round", "nearbyint": "round", "popc": "popcount"}
_CALLABLE: dict[str, Function] = {
    **{name: partial(tir.call, name) for name in _FUNCTIONS.split()},
    "fmod": te.fmod,
    "if_then_else": te.if_then_else,
    "likely": as_expr,
}


def node_class(name: str, make: Function, test: Callable[[Any], bool]) -> type:
    """A class of TVM's, which programs both call and give to `isinstance`."""

    class Node(type):
        def __call__(cls, *args: Any, **named: Any) -> Any:
            return make(*args, **named)

        def __instancecheck__(cls, value: object) -> bool:
            return test(value)

    return Node(name, (), {})


def _constant(name: str, is_float: bool) -> type:
    return node_class(
        name,
        lambda dtype, value: tir.const(value, dtype),
        lambda value: isinstance(value, tir.Const) and value.dtype.is_float == is_float,
    )


def _comparison(name: str, sign: str) -> type:
    return node_class(
        name,
        lambda a, b: getattr(as_expr(a), f"__{name.lower()}__")(b),
        lambda value: isinstance(value, tir.Compare) and value.op == sign,
    )


def div(a: Any, b: Any) -> tir.Expr:
    """As in C."""
    if not (as_expr(a).dtype.is_float or as_expr(b).dtype.is_float):
        return te.truncdiv(a, b)
    # A Python number stays one if it can, and so takes the type of the other operand.
    quotient: tir.Expr = as_expr(a) / b if type(b) in (bool, int, float) else a / as_expr(b)
    return quotient


def convert(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(convert, value)]
    return tir.const(value) if isinstance(value, int | float) else value


def call(dtype: object, func_name: str, *args: Any) -> Any:
    """An intrinsic or a C function, as the operation of ours that means the same, so that it runs on any target."""
    name = re.sub(r"^(tir\.|__|native_)", "", func_name)
    if name == "tvm_storage_sync":
        return tir.storage_sync(*args)
    for spelling in (name, name.removesuffix("f")):
        if function := _CALLABLE.get(_C_NAMES.get(spelling, spelling)):
            return cast(function(*args), dtype)
    raise missing(f"function `{func_name}` to call from a kernel")


def decl_buffer(
    shape: Any,
    dtype: object = None,
    name: str = "buffer",
    *,
    scope: str = "",
    strides: Any = None,
    data_alignment: int = -1,
    offset_factor: int = 0,
) -> tir.Buffer:
    """A program gets windows on the real buffers, which know their own strides and offsets."""
    like = te.placeholder(whole(shape), dtype or "float32", name)
    return tir.Buffer(name, like.dtype, like.shape, scope)


def decl_tensor_intrin(op: Any, fcompute: Function, name: str = "tensor_intrin", binds: Any = None) -> te.TensorIntrin:
    scopes = {tensor: buffer.scope for tensor, buffer in (binds or {}).items() if buffer.scope}
    return te.decl_tensor_intrin(op, fcompute, name, scopes)


def extern(
    shape: Any,
    inputs: Any,
    fcompute: Function,
    name: str = "extern",
    dtype: object = None,
    in_buffers: Any = None,
    out_buffers: Any = None,
    tag: str = "",
) -> Any:
    if in_buffers is not None and [each.dtype for each in as_tuple(in_buffers)] != [each.dtype for each in inputs]:
        raise ScheduleError(f"the in_buffers of `{name}` do not have the types of its inputs")
    dtypes = dtype if out_buffers is None else [buffer.dtype for buffer in as_tuple(out_buffers)]
    return te.extern(whole(shape), inputs, fcompute, name, dtypes, tag)


_ONLY_IN_TE = "compute create_schedule decl_tensor_intrin derivatives extern infer_bounds placeholder scan"
_TAKE_EXTENTS = ("placeholder", "compute", "reduce_axis", "thread_axis")

TE: dict[str, Any] = {
    **{name: getattr(te, name) for name in te.__all__},
    **{name: with_whole_extents(getattr(te, name)) for name in _TAKE_EXTENTS},
    "decl_tensor_intrin": decl_tensor_intrin,
    "extern": extern,
    "div": div,
    "nearbyint": te.round,
    "exp10": lambda x: te.power(tir.const(10, as_expr(x).dtype), x),
}
TIR: dict[str, Any] = {
    **{name: each for name, each in TE.items() if name not in _ONLY_IN_TE.split()},
    **dict.fromkeys(("call_pure_extern", "call_extern", "call_intrin", "call_pure_intrin"), call),
    **dict.fromkeys(("Var", "SizeVar"), node_class("Var", te.var, lambda value: isinstance(value, tir.Var))),
    "IntImm": _constant("IntImm", is_float=False),
    "FloatImm": _constant("FloatImm", is_float=True),
    "Cast": node_class("Cast", lambda dtype, value: cast(value, dtype), lambda value: isinstance(value, tir.Cast)),
    "Select": node_class("Select", tir.select, lambda value: isinstance(value, tir.Select)),
    "Call": node_class(
        "Call", lambda dtype, op, args: call(dtype, op, *args), lambda value: isinstance(value, tir.Call)
    ),
    **{name: _comparison(name, sign) for name, sign in {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<="}.items()},
    "PrimExpr": tir.Expr,
    "PrimFunc": tir.PrimFunc,
    "decl_buffer": decl_buffer,
    "likely": as_expr,
}
