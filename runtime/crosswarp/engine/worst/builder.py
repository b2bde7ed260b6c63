"""A builder for a device that takes every liberty with floats, and with the order of lanes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crosswarp.engine.builder import Builder, Operand
from crosswarp.engine.ir import BOOL, F32, F64, I32, I64, Constant, Rounding, Special, Type, Value
from crosswarp.engine.number import Number
from crosswarp.engine.worst.lanes import STRIDE

_ALWAYS, _NEVER = 2, 3
"""The seeds that make every choice in the same way."""
_MIXER = 0x9E3779B97F4A7C15
_MARKS = {"fmul": "product", "fadd": "sum", "fsub": "difference"}


class Manner(NamedTuple):
    """How sums, products and conversions to floats are done."""

    may_fuse: bool = False
    truncated: frozenset[Type] = frozenset()


class WorstBuilder(Builder):
    def __init__(self, seed: int, scatters_lanes: bool = False) -> None:
        self._seed, self._scatters_lanes, self._manner = seed, scatters_lanes, Manner()
        super().__init__()

    def coin(self, *numbers: Number, salt: int = 0) -> Number:
        """A choice that depends on nothing but the seed and these."""
        if self._seed in (_ALWAYS, _NEVER):
            return Number(self, Constant(BOOL, int(self._seed == _ALWAYS)))
        bits = Number(self, self.constant(I64, self._seed + (salt << 32))) * _MIXER
        for each in numbers:
            bits = (bits + Number(self, self.to_bits(each.value))) * _MIXER
            bits ^= bits >> 32
        return bits * _MIXER < 0

    @contextmanager
    def in_manner(self, manner: Manner) -> Iterator[None]:
        outer, self._manner = self._manner, manner
        yield
        self._manner = outer

    def op(self, name: str, *operands: Operand) -> Value:
        """What may fuse is marked for `fusing.fuse`, which finds the pairs once variables are registers."""
        if name not in _MARKS or (manner := self._manner) == Manner():
            return super().op(name, *operands)
        with self.in_manner(Manner()):
            values = self._alike(operands)
            result = self.truncating(name, is_truncated := values[0].type in manner.truncated, *values)
        return self.emit(_MARKS[name], result.type, (result, *values), is_truncated) if manner.may_fuse else result

    def truncating(self, name: str, is_truncated: bool, *values: Value) -> Value:
        if not is_truncated:
            return self.op(name, *values)
        type = values[0].type
        wide = (self.convert(each, F64 if type is F64 else F32) for each in values)
        return self.convert(self.rounded(name, Rounding.TOWARD_ZERO, *wide), type, rounding=Rounding.TOWARD_ZERO)

    def convert(self, value: Value, type: Type, signed: bool = False, rounding: Rounding | None = None) -> Value:
        if rounding is None and type in self._manner.truncated:
            rounding = Rounding.TOWARD_ZERO
        with self.in_manner(Manner()):
            return super().convert(value, type, signed, rounding)

    def thread_index(self) -> Value:
        if not self._scatters_lanes:
            return super().thread_index()
        x, y, z = (Number(self, self.special(Special.BLOCK_SIZE, axis)) for axis in range(3))
        number = Number(self, self.special(Special.FLAT_ID)).to(I64)
        return self._rest(number * STRIDE + self._seed, (x * y * z).to(I64)).to(I32).value

    def special(self, which: Special, index: int = 0) -> Value:
        if which is not Special.LOCAL_ID or not self._scatters_lanes:
            return super().special(which, index)
        rest = Number(self, self.thread_index())
        *lower, own = (Number(self, self.special(Special.BLOCK_SIZE, axis)) for axis in range(index + 1))
        for size in lower:
            rest = Number(self, self._integer_op("udiv", (rest.value, size.value)))
        return self._rest(rest, own).value

    def _rest(self, number: Number, size: Number) -> Number:
        """A block's size is never zero, so the result cannot be unset."""
        return Number(self, self._integer_op("urem", (number.value, size.value)))
