"""Tensor expressions say what to compute, and schedules say how."""

from crosswarp.te.axis import IterVar, reduce_axis, thread_axis
from crosswarp.te.define import compute, extern, placeholder, size_var, var
from crosswarp.te.derivative import derivatives
from crosswarp.te.functions import (
    abs,
    acos,
    acosh,
    all,
    any,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    copysign,
    cos,
    cosh,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    floordiv,
    floormod,
    fma,
    fmod,
    hypot,
    indexdiv,
    indexmod,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    popcount,
    power,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
    truncdiv,
    truncmod,
)  # fmt: skip
from crosswarp.te.intrinsic import TensorIntrin, decl_tensor_intrin
from crosswarp.te.lower import infer_bounds
from crosswarp.te.reduction import comm_reducer, max, min, sum
from crosswarp.te.scan import scan
from crosswarp.te.schedule import Schedule, create_schedule
from crosswarp.te.stage import Stage
from crosswarp.te.tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, ScanOp, Tensor
from crosswarp.tir.construct import const, if_then_else, max_value, min_value

__all__ = [
    "ComputeOp", "ExternOp", "IterVar", "Operation", "PlaceholderOp", "ScanOp", "Schedule", "Stage", "Tensor",
    "TensorIntrin", "abs", "acos", "acosh", "all", "any", "asin", "asinh", "atan", "atan2", "atanh", "ceil",
    "comm_reducer", "compute", "const", "copysign", "cos", "cosh", "create_schedule", "decl_tensor_intrin",
    "derivatives", "erf", "exp", "exp2", "expm1", "extern", "floor", "floordiv", "floormod", "fma", "fmod", "hypot",
    "if_then_else", "indexdiv", "indexmod", "infer_bounds", "isfinite", "isinf", "isnan", "log", "log1p", "log2",
    "log10", "max",
    "max_value", "min", "min_value", "placeholder", "popcount", "power", "reduce_axis", "round", "rsqrt", "scan",
    "sigmoid", "sin", "sinh", "size_var", "sqrt", "sum", "tan", "tanh", "thread_axis", "trunc", "truncdiv",
    "truncmod", "var",
]  # fmt: skip
