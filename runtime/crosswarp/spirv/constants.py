"""Give a shader's specialization constants their values, and work out the constants that follow from them.

An integer or a bool is held as its bits, and a vector or another composite as a tuple.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crosswarp.spirv.instructions import Instruction

_UNDEF, _TRUE, _FALSE, _CONSTANT, _COMPOSITE, _NULL = 1, 41, 42, 43, 44, 46
_SPEC_TRUE, _SPEC_FALSE, SPEC_CONSTANT, _SPEC_COMPOSITE, _SPEC_OP = range(48, 53)
CONSTANTS = (_UNDEF, _TRUE, _FALSE, _CONSTANT, _COMPOSITE, _NULL, *range(_SPEC_TRUE, _SPEC_OP + 1))
SETTABLE = (_SPEC_TRUE, _SPEC_FALSE, SPEC_CONSTANT)
_INT, _FLOAT, _VECTOR, _ARRAY, _STRUCT = 21, 22, 23, 28, 30
_SHUFFLE, _EXTRACT, _INSERT, _SELECT = 79, 81, 82, 169


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_UNSIGNED: dict[int, Callable[..., int]] = {
    113: int,
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    134: operator.floordiv,
    137: operator.mod,
    164: operator.eq,
    165: operator.ne,
    166: operator.or_,
    167: operator.and_,
    168: operator.not_,
    170: operator.eq,
    171: operator.ne,
    172: operator.gt,
    174: operator.ge,
    176: operator.lt,
    178: operator.le,
    194: operator.rshift,
    196: lambda a, b: a << min(b, 64),
    197: operator.or_,
    198: operator.xor,
    199: operator.and_,
    200: operator.invert,
}
_SIGNED: dict[int, Callable[..., int]] = {
    114: int,
    126: operator.neg,
    135: _quotient,
    138: lambda a, b: a - b * _quotient(a, b),
    139: operator.mod,
    173: operator.gt,
    175: operator.ge,
    177: operator.lt,
    179: operator.le,
    195: operator.rshift,
}


def specialized(each: Instruction, values: Mapping[int, int]) -> Instruction:
    """With another default, if it is a specialization constant whose result is among `values`.

    A float is given as its bits. A negative integer fills its words with its sign.
    """
    opcode, operands = each
    if opcode not in SETTABLE or operands[1] not in values:
        return each
    value = values[operands[1]]
    if opcode == SPEC_CONSTANT:
        words = (value >> 32 * place & 0xFFFFFFFF for place in range(len(operands) - 2))
        return Instruction(opcode, (*operands[:2], *words))
    return Instruction(_SPEC_TRUE if value else _SPEC_FALSE, operands)


class Constants:
    """Raises ZeroDivisionError for a constant that divides by zero, and LookupError for one that is not valid."""

    def __init__(self, instructions: Sequence[Instruction], types: Mapping[int, Instruction]) -> None:
        self._types = types
        self._definitions = {each.operands[1]: each for each in instructions if each.opcode in CONSTANTS}
        self._values: dict[int, Any] = {}

    def number(self, result: int) -> int:
        """With its sign, if its type has one."""
        opcode, operands = self._types[self.type_of(result)]
        value: int = self.value(result)
        return _signed(value, operands[0]) if opcode == _INT and operands[1] else value

    def value(self, result: int) -> Any:
        if result not in self._values:
            self._values[result] = self._evaluate(self._definitions[result])
        return self._values[result]

    def type_of(self, result: int) -> int:
        return self._definitions[result].operands[0]

    def _bits(self, type_id: int) -> int:
        opcode, operands = self._types[type_id]
        return self._bits(operands[0]) if opcode == _VECTOR else operands[0] if opcode in (_INT, _FLOAT) else 1

    def _zero(self, type_id: int) -> Any:
        opcode, operands = self._types[type_id]
        if opcode in (_VECTOR, _ARRAY):
            return (self._zero(operands[0]),) * (operands[1] if opcode == _VECTOR else self.value(operands[1]))
        return tuple(map(self._zero, operands)) if opcode == _STRUCT else 0

    def _evaluate(self, definition: Instruction) -> Any:
        opcode, (type_id, _, *operands) = definition
        if opcode in (_CONSTANT, SPEC_CONSTANT):
            return sum(word << 32 * place for place, word in enumerate(operands)) % (1 << self._bits(type_id))
        if opcode in (_COMPOSITE, _SPEC_COMPOSITE):
            return tuple(map(self.value, operands))
        if opcode == _SPEC_OP:
            return self._operate(operands[0], operands[1:], self._bits(type_id))
        return 1 if opcode in (_TRUE, _SPEC_TRUE) else self._zero(type_id)

    def _operate(self, opcode: int, operands: Sequence[int], bits: int) -> Any:
        if opcode == _EXTRACT:
            part = self.value(operands[0])
            for index in operands[1:]:
                part = part[index]
            return part
        if opcode == _INSERT:
            return _inserted(self.value(operands[0]), self.value(operands[1]), operands[2:])
        if opcode == _SHUFFLE:
            lanes = self.value(operands[0]) + self.value(operands[1])
            return tuple(lanes[index] if index < len(lanes) else 0 for index in operands[2:])
        if opcode == _SELECT:
            condition = self.value(operands[0])
            if isinstance(condition, tuple):
                return tuple(self.value(operands[2 - holds])[lane] for lane, holds in enumerate(condition))
            return self.value(operands[2 - condition])

        def scalar(*values: int) -> int:
            if opcode not in _SIGNED:
                return _UNSIGNED[opcode](*values) % (1 << bits)
            widths = (self._bits(self.type_of(each)) for each in operands)
            return _SIGNED[opcode](*map(_signed, values, widths)) % (1 << bits)

        values = list(map(self.value, operands))
        return tuple(map(scalar, *values)) if isinstance(values[0], tuple) else scalar(*values)


def _signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


def _inserted(part: Any, whole: Any, indices: Sequence[int]) -> Any:
    if not indices:
        return part
    index = indices[0]
    return (*whole[:index], _inserted(part, whole[index], indices[1:]), *whole[index + 1 :])
