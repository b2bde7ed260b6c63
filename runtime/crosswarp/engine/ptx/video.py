"""The video instructions, on whole registers, on pairs and on bytes. CUDA's SIMD functions are made of them."""

from collections.abc import Callable
from functools import reduce

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import I32, I64, I128
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.formulas import WORDS, formula, mode, within
from crosswarp.engine.ptx.syntax import Opcode

_TWO, _THREE = f"{WORDS}, {WORDS}", f"{WORDS}, {WORDS}, {WORDS}"
_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}
_TESTS = " ".join(_COMPARISONS)
_SECOND = {"add": "add", "min": "smin", "max": "smax"}


def _count(op: Opcode, count: Number) -> Number:
    return count.op("umin", 32) if mode(op, "clamp wrap") == "clamp" else count & 31


_OPERATIONS: dict[str, Callable[[Opcode, Number, Number], Number]] = {
    "vadd": lambda _, a, b: a + b,
    "vsub": lambda _, a, b: a - b,
    "vabsdiff": lambda _, a, b: abs(a - b),
    "vmin": lambda _, a, b: a.op("smin", b),
    "vmax": lambda _, a, b: a.op("smax", b),
    "vavrg": lambda _, a, b: (a + b + (a + b > -1).to(a.type)).op("ashr", 1),
    "vshl": lambda op, a, b: a << _count(op, b),
    "vshr": lambda op, a, b: a.op("ashr", _count(op, b)),
    "vset": lambda op, a, b: a.compare(_COMPARISONS[mode(op, _TESTS)], b).to(a.type),
}


def _first_result(op: Opcode, a: Number, b: Number, bits: int) -> Number:
    result = _OPERATIONS[op.name.rstrip("24")](op, a, b)
    return within(result, bits, op.types[0].signed) if op.has("sat") else result


@formula("vset", _TWO, f"{_TESTS} add min max")
@formula("vshl vshr", f"{_TWO}, u32", "sat clamp wrap add min max")
@formula("vadd vsub vabsdiff vmin vmax", _THREE, "sat add min max")
def _scalar(op: Opcode, a: Number, b: Number, c: Number | None = None) -> Number:
    wide, second = I128 if op.name == "vshl" else I64, op.choose(_SECOND, "")
    if (c is None) == bool(second):
        raise Mismatch("it has the wrong number of operands")
    result = _first_result(op, a.to(wide, op.types[-2].signed), b.to(wide, op.types[-1].signed), 32)
    if c is not None:
        result = result.op(second, c.to(wide, op.name != "vset" and op.types[0].signed))
    return result.to(I32)


@formula("vset2 vset4", _TWO, f"{_TESTS} add")
@formula(" ".join(f"v{name}2 v{name}4" for name in ("add", "sub", "avrg", "absdiff", "min", "max")), _THREE, "sat add")
def _packed(op: Opcode, a: Number, b: Number, c: Number) -> Number:
    bits, left, right = 32 // int(op.name[-1]), op.types[-2].signed, op.types[-1].signed
    starts = range(0, 32, bits)
    results = [_first_result(op, a.field(at, bits, left), b.field(at, bits, right), bits) for at in starts]
    if op.has("add"):
        return reduce(Number.__add__, results, c)
    return reduce(Number.__or__, (each.field(0, bits) << at for each, at in zip(results, starts, strict=True)))
