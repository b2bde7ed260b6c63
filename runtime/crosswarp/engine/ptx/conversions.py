"""`cvt`."""

from crosswarp.engine import ir
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BF16, E4M3, E5M2, F16, F32, I32, I128, Rounding
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.formulas import (
    REALS,
    ROUNDINGS,
    WHOLE,
    canonical_nan,
    finished,
    mode,
    overload,
    read,
    read_lanes,
    within,
    write_lanes,
)
from crosswarp.engine.ptx.syntax import Opcode, Operand

_INTEGERS, _FLOATS = f"u8 s8 {WHOLE}", f"f16 bf16 {REALS}"
_TO_WHOLE = {f"{name}i": rounding for name, rounding in ROUNDINGS.items()}
_ROUNDERS = {"rni": "rint", "rzi": "trunc", "rpi": "ceil", "rmi": "floor"}
_LARGEST = {F16: 65504.0, BF16: (2 - 2**-7) * 2.0**127, F32: (2 - 2**-10) * 2.0**127, E4M3: 448.0, E5M2: 57344.0}
"""For `.satfinite`, with which F32 holds a tf32."""
_TF32_DROPS = 13


@overload("cvt", f"{_INTEGERS}, {_INTEGERS}", "sat")
def _between_integers(c: Context, op: Opcode, d: Operand, a: Operand) -> None:
    target, source = op.types
    x = read(c, a, source.scalar)
    if op.has("sat"):
        x = within(x.to(I128, source.signed), target.bits, target.signed)
    c.write(d, x.to(target.scalar, source.signed).value, target.signed)


def to_integer(x: Number, type: ir.Type, signed: bool, rounding: Rounding) -> Number:
    whole = x.to(type, signed, rounding)
    return x.is_nan.choose(1 << type.bits - 1, whole) if 64 in (x.type.bits, type.bits) else whole


@overload("cvt", f"{_INTEGERS}, {_FLOATS}", f"{' '.join(_TO_WHOLE)} ftz sat")
def _to_integer(c: Context, op: Opcode, d: Operand, a: Operand) -> None:
    target, source = op.types
    [x] = read_lanes(c, op, a, source, source.scalar is F32)
    rounding = _TO_WHOLE[mode(op, " ".join(_TO_WHOLE))]
    c.write(d, to_integer(x, target.scalar, target.signed, rounding).value, target.signed)


def _finite(op: Opcode, x: Number, type: ir.Type) -> Number:
    if not op.has("satfinite"):
        return x
    wide = x.to(F32)
    return (abs(wide) > _LARGEST[type]).choose(wide.like(_LARGEST[type]).with_sign_of(wide), wide)


@overload("cvt", "f16x2, e4m3x2 e5m2x2", "rn relu")
@overload("cvt", "e4m3x2 e5m2x2, f32 f16x2", "rn relu satfinite")
@overload("cvt", "f16 bf16 f16x2 bf16x2, f32", "rn rz relu satfinite")
@overload("cvt", f"{_FLOATS}, {_FLOATS}", f"{' '.join(_ROUNDERS)} ftz sat")
@overload("cvt", f"{_FLOATS}, {_INTEGERS} {_FLOATS}", f"{' '.join(ROUNDINGS)} ftz sat")
def _to_float(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand | None = None) -> None:
    target, source = op.types
    # The first operand goes in the upper half.
    given = [x for each in (b, a) if each is not None for x in read_lanes(c, op, each, source, source.scalar is F32)]
    if len(given) != target.lanes:
        raise Mismatch("it has the wrong number of operands")
    lanes = []
    for x in given:
        if rounder := op.choose(_ROUNDERS, ""):
            x = x.op(rounder)
        result = _finite(op, x, target.scalar).to(target.scalar, source.signed, op.choose(ROUNDINGS, None))
        if op.has("satfinite"):
            result = x.is_nan.choose(canonical_nan(result), result)
        lanes.append(finished(op, result, target.scalar is F32))
    write_lanes(c, d, lanes)


@overload("cvt", "tf32, f32", "rna rn rz relu satfinite")
def _to_tf32(c: Context, op: Opcode, d: Operand, a: Operand) -> None:
    x = finished(op, _finite(op, read(c, a, F32), F32))
    bits, half = x.as_type(I32), 1 << _TF32_DROPS - 1
    biases = {"rna": bits.like(half), "rn": bits.field(_TF32_DROPS, 1) + (half - 1), "rz": bits.like(0)}
    bias = biases[mode(op, "rna rn rz")]
    c.write(d, (x.is_nan.choose(canonical_nan(x).as_type(I32), bits + bias) & -1 << _TF32_DROPS).value)


@overload("cvt", "s32, b32", "pack sat u2 s2")
@overload("cvt", "u4 s4 u8 s8, s32, b32", "pack sat")
@overload("cvt", "u16 s16, s32", "pack sat")
def _pack(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, rest: Operand | None = None) -> None:
    name = mode(op, "u2 s2") if op.types[0].name == "s32" else op.types[0].name
    bits = int(name[1:])
    if (rest is None) != (bits == 16):
        raise Mismatch("it has the wrong number of operands")
    high, low = (within(read(c, each, I32), bits, name[0] == "s").field(0, bits) for each in (a, b))
    c.write(d, (low | high << bits | (0 if rest is None else read(c, rest, I32) << 2 * bits)).value)
