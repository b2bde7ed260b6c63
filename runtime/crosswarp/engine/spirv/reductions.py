"""The operators that subgroups and blocks reduce with."""

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder

REDUCE, INCLUSIVE, EXCLUSIVE, CLUSTERED = range(4)
OPERATORS = {
    "IAdd": "add",
    "FAdd": "fadd",
    "IMul": "mul",
    "FMul": "fmul",
    "SMin": "smin",
    "UMin": "umin",
    "FMin": "minnum",
    "SMax": "smax",
    "UMax": "umax",
    "FMax": "maxnum",
    **{kind + op.title(): op for kind in ("Bitwise", "Logical") for op in ("and", "or", "xor")},
}


def identity(b: Builder, op: str, type: ir.Type) -> ir.Value:
    least, infinity = -1 << type.bits - 1, float("inf")
    others = {"mul": 1, "fmul": 1, "and": -1, "umin": -1, "smin": ~least, "smax": least}
    return b.constant(type, {**others, "minnum": infinity, "maxnum": -infinity}.get(op, 0))
