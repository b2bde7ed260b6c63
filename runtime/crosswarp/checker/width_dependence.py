"""Find outputs that change with the width of a subgroup.

There is no reference, and so no bound. A sum that cancels can differ in every digit by rounding alone, so the room
for rounding is measured: the kernel runs again on inputs that are off by far more than any rounding, and an element
may move between widths about as much as it moves then.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from crosswarp.checker.copies import Arguments, Host
from crosswarp.engine.findings import Finding
from crosswarp.engine.launch import Source
from crosswarp.errors import Error
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import decode

Outputs = dict[int, Host]
"""By the position of the argument."""

_NUDGES = {16: 2.0**-7, 32: 2.0**-14, 64: 2.0**-36}
"""By the bits of the kernel's narrowest float: 8, 512 and 65,536 units in the last place."""
_PAIRS_OF_NUDGES = 3


def float_bits(sources: Iterable[Source]) -> int:
    """Of the narrowest float that these kernels have."""
    found = [64]
    for source in sources:
        if source.is_ptx:
            found += map(int, re.findall(rb"\.b?f(16|32)", source.binary))
        else:
            found += [each.operands[1] for each in decode(source.binary) if each.opcode == Op.TypeFloat]
    return max(min(found), 16)


class WidthDependence:
    def __init__(self, name: str, arguments: Arguments, float_bits: int, run: Callable[[Outputs], Outputs]) -> None:
        """`run` gives the outputs at the first width, with other values for some arguments."""
        self._name, self._arguments, self._float_bits, self._run = name, arguments, float_bits, run
        self._first: Outputs = {}
        self._unordered: set[int] = set()
        self._widths: list[int] = []
        self._differing: dict[int, dict[int, Host]] = {}
        """For each output, what it is at the widths where it is not as at the first."""

    def add(self, width: int, orders: Sequence[Outputs]) -> None:
        """The outputs in each order of threads."""
        self._first = self._first or orders[0]
        self._widths.append(width)
        for position, values in orders[0].items():
            if any(self._differ(position, values, other[position]).any() for other in orders[1:]):
                self._unordered.add(position)
            elif self._differ(position, self._first[position], values).any():
                self._differing.setdefault(position, {})[width] = values

    def findings(self) -> Iterator[Finding]:
        for position, others in self._differing.items():
            if position not in self._unordered:
                yield self._finding(position, others)

    def _finding(self, position: int, others: Mapping[int, Host]) -> Finding:
        first, param = self._first[position], self._arguments.parameters[position]
        wrong = np.any([self._differ(position, first, values) for values in others.values()], axis=0)
        element, widths = int(np.argmax(wrong)), dict[str, list[int]]()
        for width in sorted(self._widths):
            widths.setdefault(str(others.get(width, first).flat[element]), []).append(width)
        told = [f"{value} at width{'s' * (len(at) > 1)} {', '.join(map(str, at))}" for value, at in widths.items()]
        reason = f"it is {', but '.join(told[:2])}{''.join(f'; {each}' for each in told[2:])}"
        reason += f". Of its {first.size} elements, {wrong.sum()} changed by more than rounding" * (first.size > 1)
        rarest = min(widths.values(), key=len)[0]
        return Finding(
            "width_dependent", self._name, rarest, (), reason, "global", param.name, element // param.dtype.lanes
        )

    def _differ(self, position: int, a: Host, b: Host) -> Host:
        """For each element of the flattened arrays, whether they differ by more than rounding."""
        a, b = a.reshape(-1), b.reshape(-1)
        differ: Host = (a != b) & ~self._close(a, b)
        if differ.any():
            with np.errstate(all="ignore"):
                room = 2 * self._sensitivity[position]
                differ &= ~(np.isinf(room) | (abs(a.astype(np.float64) - b) <= room) & (room > 0))
        return differ

    def _close(self, a: Host, b: Host) -> Host:
        with np.errstate(all="ignore"):
            if a.dtype.kind == "f":
                error, size = abs(a.astype(np.float64) - b), np.minimum(abs(a), abs(b)).astype(np.float64)
                return np.asarray((error <= self._nudge(a) * size + np.finfo(a.dtype).tiny) | np.isnan(a) & np.isnan(b))
            # Structures may hold floats, and so may the words of a byte-address buffer.
            if (a.dtype == np.uint8 and not a.size % 4) or (a.dtype == np.uint32 and self._float_bits < 64):
                each = 4 // a.itemsize
                a, b = a.view(np.float32), b.view(np.float32)
                return np.repeat(self._close(a, b) & (abs(a) >= np.finfo(np.float32).tiny), each)
        return np.zeros(a.size, bool)

    def _nudge(self, values: Host) -> float:
        return _NUDGES[min(self._float_bits, 8 * values.itemsize)]

    @cached_property
    def _sensitivity(self) -> Outputs:
        """How far each element moves when the inputs are nudged. Infinite where it becomes NaN."""
        moves = {position: np.zeros(values.size) for position, values in self._first.items()}
        floats = {position: each for position, each in self._arguments.arrays.items() if each.dtype.kind == "f"}
        random = np.random.default_rng(0)
        for _ in range(_PAIRS_OF_NUDGES * bool(floats)):
            steps = {at: each * self._nudge(each) * random.uniform(-1, 1, each.shape) for at, each in floats.items()}
            # Both ways, so that a value at a threshold is sure to cross it.
            for sign in (1, -1):
                nudged = {
                    at: np.where(np.isfinite(x), x + sign * steps[at], x).astype(x.dtype) for at, x in floats.items()
                }
                try:
                    outputs = self._run(nudged)
                except Error:  # A float was an index or a count.
                    continue
                for position, values in outputs.items():
                    first = self._first[position]
                    move = np.where(values == first, 0, abs(values.astype(np.float64) - first))
                    move = np.where(np.isnan(move), np.where(np.isnan(values) & np.isnan(first), 0, np.inf), move)
                    moves[position] = np.maximum(moves[position], move.reshape(-1))
        return moves
