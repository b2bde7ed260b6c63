"""Execute a parsed program, checking every access and counting cycles."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp import DeviceError, KernelFault
from crosswarp_npu import units
from crosswarp_npu.machine import HOST, INSTRUCTIONS, SCRATCHPADS
from crosswarp_npu.parser import Access, Line, Program
from crosswarp_npu.units import Array

_SCALAR: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "eq", "ne")},
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "mov": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
}


@dataclass(frozen=True)
class Cycles:
    total: int
    """From start to halt. Cores work side by side; the units of one core take turns."""
    busy: Mapping[str, int]
    """For each unit, summed over the cores."""

    def __str__(self) -> str:
        return f"{self.total} cycles (emulated): " + ", ".join(f"{unit} {n}" for unit, n in sorted(self.busy.items()))


@dataclass(frozen=True)
class Finding:
    kind: str
    """`out_of_bounds`, `uninitialized` or `bad_shape`."""
    message: str
    line: Line

    def __str__(self) -> str:
        return f"{self.kind} on npu (emulated): {self.message}\n  line {self.line.number}: {self.line.text}"


class Simulation:
    """One launch. Each core starts with scratchpads that hold nothing."""

    def __init__(self, program: Program, arrays: Sequence[Array]) -> None:
        self._program = program
        self._host = {region.name: array for region, array in zip(program.arrays, arrays, strict=True)}
        self._data: dict[int, dict[str, Array]] = defaultdict(self._scratchpads)
        self._written: dict[int, dict[str, Array]] = defaultdict(self._scratchpads)
        self._busy: Counter[str] = Counter()

    def _scratchpads(self) -> dict[str, Array]:
        regions = self._program.regions.values()
        ends = {scope: [each.address + each.size for each in regions if each.scope == scope] for scope in SCRATCHPADS}
        return {scope: np.zeros(max(found, default=0), np.uint8) for scope, found in ends.items()}

    def run(self, sizes: Sequence[np.generic]) -> Cycles:
        given = {register: size.item() for register, size in zip(self._program.sizes, sizes, strict=True)}
        try:
            with np.errstate(all="ignore"):
                total = self._sequence(0, self._program.constants | given, core=0)
        except KeyError as register:
            raise DeviceError(f"the program on npu (emulated) reads {register} before it sets it") from None
        return Cycles(total, dict(self._busy))

    def _sequence(self, position: int, registers: dict[str, Any], core: int) -> int:
        """Runs up to a `join` or a `halt`, and gives the cycles that this took."""
        lines, labels = self._program.lines, self._program.labels
        elapsed = steps = 0
        while True:
            line = lines[position]
            name, operands = line.name, line.operands
            position += 1
            steps += 1
            if name in _SCALAR:
                registers[operands[0]] = _SCALAR[name](*[registers[each] for each in operands[1:]])
            elif name in INSTRUCTIONS:
                elapsed += self._issue(line, registers, core)
            elif name == "fork":
                elapsed += self._fork(position, registers, operands[0], registers[operands[1]])
                position = labels[operands[2]]
            elif name in ("join", "halt"):
                self._busy["sequencer"] += steps
                return elapsed + steps
            elif name == "jump" or registers[operands[0]] >= registers[operands[1]]:
                position = labels[operands[-1]]

    def _fork(self, position: int, registers: dict[str, Any], counter: str, count: int) -> int:
        """Deals the iterations out to the cores, and waits for the slowest."""
        clocks: Counter[int] = Counter()
        for iteration in range(count):
            core = iteration % self._program.machine.cores
            clocks[core] += self._sequence(position, registers | {counter: iteration}, core)
        return max(clocks.values(), default=0)

    def _issue(self, line: Line, registers: dict[str, Any], core: int) -> int:
        output, *inputs = (
            self._window(line, each, registers, core, reads=index > 0 or line.name.endswith(".acc"))
            if isinstance(each, Access)
            else each
            for index, each in enumerate(line.operands)
        )
        if not units.shapes_agree(line.name, output, inputs):
            shapes = ", ".join(str(each.shape) for each in (output, *inputs))
            raise KernelFault([Finding("bad_shape", f"the windows have the shapes {shapes}", line)])
        units.execute(line.name, output, inputs)
        self._window(line, line.operands[0], registers, core, marks=True)
        cost = units.cycles(line.name, output, inputs)
        self._busy[INSTRUCTIONS[line.name].unit] += cost
        return cost

    def _window(
        self, line: Line, access: Access, registers: dict[str, Any], core: int, reads: bool = False, marks: bool = False
    ) -> Array:
        region, start, width = access.region, registers[access.start], access.region.dtype.itemsize
        shape = [max(registers[extent], 0) for extent in access.shape]
        if 0 in shape:
            return np.empty(shape, region.dtype)
        strides = [registers[stride] for stride in access.strides]
        on_host = region.scope == HOST
        memory = self._host[region.name] if on_host else self._data[core][region.scope]
        count = (memory.size if on_host else region.size) // width
        spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
        first, last = start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans)
        if first < 0 or last >= count:
            message = f"`{region.name}` has {count} elements, but the window spans {first} to {last}"
            raise KernelFault([Finding("out_of_bounds", message, line)])
        offset, steps = region.address + start * width, [stride * width for stride in strides]
        if not on_host and (reads or marks):
            written: Array = np.ndarray((*shape, width), bool, self._written[core][region.scope], offset, (*steps, 1))
            if marks:
                written[...] = True
            elif not written.all():
                message = f"core {core} reads elements of `{region.name}` in {region.scope} that nothing has written"
                raise KernelFault([Finding("uninitialized", message, line)])
        return np.ndarray(shape, region.dtype, memory, offset, steps)
