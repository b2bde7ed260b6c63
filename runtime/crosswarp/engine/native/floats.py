"""The functions on floats that generated code calls, where no one instruction of LLVM's does the job."""

import sys

import numpy as np

from crosswarp.engine.ir import BF16, F16, F32, F64, Type

_TYPES = {"f32": ("float", "i32"), "f64": ("double", "i64")}
_BFLOATS = {
    "from_bfloat": """float @from_bfloat(i16 %bits) ATTRIBUTES {
  %wide = zext i16 %bits to i32
  %high = shl i32 %wide, 16
  %value = bitcast i32 %high to float
  ret float %value
}""",
    "to_bfloat": """i16 @to_bfloat(float %value) ATTRIBUTES {
  %bits = bitcast float %value to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %is_nan = fcmp uno float %value, 0.0
  %wide = select i1 %is_nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %wide to i16
  ret i16 %narrow
}""",
}


def _extreme(name: str, real: str, whole: str, order: str, merge: str) -> str:
    """A NaN loses to a number, and -0 is less than +0. LLVM's `minnum` promises neither for every operand."""
    return f"""{real} @{name}({real} %a, {real} %b) ATTRIBUTES {{
  %wins = fcmp {order} {real} %a, %b
  %alone = fcmp uno {real} %b, 0.0
  %first = or i1 %wins, %alone
  %chosen = select i1 %first, {real} %a, {real} %b
  %x = bitcast {real} %a to {whole}
  %y = bitcast {real} %b to {whole}
  %bits = {merge} {whole} %x, %y
  %merged = bitcast {whole} %bits to {real}
  %tie = fcmp oeq {real} %a, %b
  %result = select i1 %tie, {real} %merged, {real} %chosen
  ret {real} %result
}}"""


def _directed(op: str, suffix: str, real: str, count: int) -> str:
    """The processor rounds, in a mode that lasts for one instruction. So this must never be inlined."""
    operands = ", ".join(f"{real} %{name}" for name in "abc"[:count])
    intrinsic = f"{real} @llvm.experimental.constrained.{op}.{suffix}"
    return f"""{real} @directed.{op}.{suffix}({operands}, i32 %mode) noinline nounwind strictfp {{
  call void @llvm.set.rounding(i32 %mode) strictfp
  %result = call {intrinsic}({operands}, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  call void @llvm.set.rounding(i32 1) strictfp
  ret {real} %result
}}
declare {intrinsic}({f"{real}, " * count}metadata, metadata)"""


def _flush(type: Type) -> str:
    real, whole, sign = type.llvm, f"i{type.bits}", 1 << type.bits - 1
    return f"""{real} @flush.{type.name}({real} %value) ATTRIBUTES {{
  %bits = bitcast {real} %value to {whole}
  %exponent = and {whole} %bits, {sign - (sign >> type.exponent_bits)}
  %is_small = icmp eq {whole} %exponent, 0
  %sign = and {whole} %bits, {-sign}
  %kept = select i1 %is_small, {whole} %sign, {whole} %bits
  %result = bitcast {whole} %kept to {real}
  ret {real} %result
}}"""


_LONG, _LONG_ONE = "x86_fp80", "0xK3FFF8000000000000000"
_IN_LONG_DOUBLES = {
    1: "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 lgamma log log10 log1p log2 "
    "rsqrt sin sinh tan tanh tgamma",
    2: "atan2 div hypot pow",
}


def _lost(name: str, count: int) -> str:
    """What a double lacks of the function's value in `long double`, as a share of that double."""
    parameters, operands = (", ".join(f"{kind}{each}" for each in "ab"[:count]) for kind in ("double %", f"{_LONG} %l"))
    callee = "sqrtl" if name == "rsqrt" else f"{name}l"
    call = f"call {_LONG} @{callee}({operands})"
    exact = {
        "div": f"%exact = fdiv {_LONG} %la, %lb",
        "rsqrt": f"%root = {call}\n  %exact = fdiv {_LONG} {_LONG_ONE}, %root",
    }
    widened = "\n  ".join(f"%l{each} = fpext double %{each} to {_LONG}" for each in ("near", *"ab"[:count]))
    return f"""double @lost.{name}(double %near, {parameters}) ATTRIBUTES {{
  {widened}
  {exact.get(name, f"%exact = {call}")}
  %lost = fsub {_LONG} %exact, %lnear
  %share = fdiv {_LONG} %lost, %lnear
  %result = fptrunc {_LONG} %share to double
  ret double %result
}}
declare {_LONG} @{callee}({", ".join([_LONG] * count)})"""


DECLARATIONS = ["declare void @llvm.set.rounding(i32)"]
HELPERS = _BFLOATS | {f"flush.{type.name}": _flush(type) for type in (F16, BF16, F32, F64)}
if sys.platform == "linux" and np.finfo(np.longdouble).nmant == 63:
    for _count, _names in _IN_LONG_DOUBLES.items():
        HELPERS |= {f"lost.{name}": _lost(name, _count) for name in _names.split()}
for _suffix, (_real, _whole) in _TYPES.items():
    for _name, _order, _merge in ((f"least.{_suffix}", "olt", "or"), (f"greatest.{_suffix}", "ogt", "and")):
        HELPERS[_name] = _extreme(_name, _real, _whole, _order, _merge)
    for _op, _count in {"fadd": 2, "fsub": 2, "fmul": 2, "fdiv": 2, "sqrt": 1, "fma": 3}.items():
        HELPERS[f"directed.{_op}.{_suffix}"] = _directed(_op, _suffix, _real, _count)
