"""Move a function's result to the furthest float that its allowance reaches, and never past that."""

from collections.abc import Callable
from dataclasses import dataclass

from crosswarp.engine.ir import F64, I64, Rounding, Type
from crosswarp.engine.native.floats import HELPERS
from crosswarp.engine.number import Number
from crosswarp.engine.worst.builder import Manner, WorstBuilder

_MARGIN, _SHARE = 2.0**-7, 1 - 2.0**-30
"""In ULP, and of the allowance: room for the errors of our own arithmetic, so that the result is surely within it."""
_EXPONENT = 0x7FF << 52


@dataclass(frozen=True)
class Allowance:
    ulps: float = 0
    """From the exact result."""
    steps: int = 0
    """In place of `ulps`: how many floats from the correctly rounded result, as NVIDIA counts."""
    growth: float = 0
    """More of either, for each unit of the first operand's magnitude."""
    relative: float = 0
    absolute: Number | float = 0
    """Only this can change a result's sign, or move it from zero."""
    inside: "tuple[float, float, Allowance] | None" = None
    """What holds instead where the first operand is strictly between two numbers."""

    @property
    def crosses_zero(self) -> bool:
        return bool(self.absolute) or bool(self.inside and self.inside[2].crosses_zero)

    def reach(self, x: Number, exact: Number, unit: Number, ahead: Number) -> Number:
        """In units from the nearest float, of which the `exact` result is `ahead` in the direction of the error."""
        more = abs(x) * self.growth if self.growth else x.like(0)
        if self.steps:  # Beside a tie, the correctly rounded result may be the other neighbour.
            own = more.op("floor") + (abs(ahead) > 0.5 - _MARGIN).choose(self.steps - 1, x.like(self.steps))
        else:
            if self.relative or self.absolute:
                more += (abs(exact) * self.relative + self.absolute) / unit
            own = (more + self.ulps) * _SHARE - _MARGIN + ahead
        if not self.inside:
            return own
        low, high, other = self.inside
        return ((x > low) & (x < high)).choose(other.reach(x, exact, unit, ahead), own)


def astray(
    exact: Number, type: Type, allowance: Allowance, *operands: Number, name: str = "", upward: Number | None = None
) -> Number:
    """`exact` and the operands are doubles. `name` is the function's, which a result in float64 needs: without a
    reference that is finer than itself, its own error is unknown, and so it is left as it is."""
    b = exact.builder
    assert isinstance(b, WorstBuilder)
    with b.in_manner(Manner()):
        if type is not F64:
            nearest = (friendly := exact.to(type)).to(F64)
            ahead = (exact - nearest) / (unit := _ulp(nearest, type))
        elif (function := f"lost.{name}") in HELPERS:
            lost = Number(b, b.emit("call", F64, tuple(each.value for each in (exact, *operands)), function))
            friendly, nearest = exact, exact.op("fma", lost, exact)
            ahead = (lost - (nearest - exact) / exact) * (exact / (unit := _ulp(nearest, type)))
        else:
            return exact
        way = (upward or b.coin(*operands or [exact])).choose(exact.like(1), -1)
        reach = allowance.reach((*operands, exact)[0], exact, unit, ahead * way).op("maxnum", 0)
        # Mirrored so that the error is upward, and then rounded back down.
        far = reach.rounded("fma", Rounding.DOWN if type is F64 else Rounding.NEAREST_EVEN, unit, nearest * way)
        far = far.to(type, rounding=Rounding.DOWN).to(F64) * way
        moves = abs(nearest) < float("inf")
        if not allowance.crosses_zero:
            moves &= ~exact.equals(0)
            far = (far * exact.like(1).with_sign_of(exact)).op("maxnum", 0).with_sign_of(exact)
        return moves.choose(far.to(type), friendly)


def _ulp(x: Number, type: Type) -> Number:
    """At a power of two, the smaller of the two gaps."""
    binade = (abs(x).as_type(I64).op("usub.sat", 1) & _EXPONENT).as_type(F64)
    return binade.op("maxnum", 2.0 ** (2 - 2 ** (type.exponent_bits - 1))) * 2.0 ** (type.exponent_bits + 1 - type.bits)


def in_doubles(*numbers: Number) -> list[Number]:
    return [each.to(F64, signed=True) for each in numbers]


def unless_prescribed(
    formula: Callable[..., Number], type: Type, allowance: Allowance, *operands: Number, name: str = ""
) -> Number:
    """For C's functions, whose results are fixed where an operand is zero or infinite, and for a power of 1."""
    exact, wide = formula(*(each.to(F64) if each.type.is_float else each for each in operands)), in_doubles(*operands)
    is_free = ~wide[0].equals(1) if name == "pow" else wide[0].is_ordinary
    for each in wide:
        is_free &= each.is_ordinary
    return is_free.choose(astray(exact, type, allowance, *wide, name=name), exact.to(type))
