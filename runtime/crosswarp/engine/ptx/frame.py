"""The registers and parameters of one inlined call."""

from collections.abc import Callable

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder, Mismatch
from crosswarp.engine.ir import I8, INTEGERS, Place, Value
from crosswarp.engine.ptx.graph import Graph
from crosswarp.engine.ptx.syntax import Function, Register, Variable

Parts = dict[int, Value]
"""What has been stored to a parameter, by offset."""


def part_at(b: Builder, parts: Parts, offset: int, type: ir.Type) -> Value:
    """The two sides of a call may cut a parameter differently."""
    for start, value in parts.items():
        if start == offset and value.type.bits == type.bits:
            return b.bitcast(value, type)
        if start <= offset and offset + type.size <= start + value.type.size:
            return b.from_bits(b.op("lshr", b.to_bits(value, INTEGERS[value.type.bits]), 8 * (offset - start)), type)
    if type.size == 1 or not any(offset - each.type.size < at < offset + type.size for at, each in parts.items()):
        return b.unset(type, "a parameter") if not parts else b.constant(type, 0)
    whole = INTEGERS[type.bits]
    value = b.constant(whole, 0)
    for byte in range(type.size):
        value = b.op("or", value, b.op("shl", b.to_bits(part_at(b, parts, offset + byte, I8), whole), 8 * byte))
    return b.bitcast(value, type)


class Frame:
    def __init__(self, b: Builder, function: Function, graph: Graph, caller: "Frame | None", name: str) -> None:
        self.function, self.graph, self.is_recursive, self.name = function, graph, graph.is_recursive, name
        self.called_at: Place | None = b.place if caller else None
        self.places: dict[object, Place] = {}
        self.values: dict[Register, Value] = {}
        self.parameters: dict[Variable, Parts] = {}
        self.locals: dict[Variable, Callable[[], Value]] = {}
        """Each gives an address."""
        self._b = b
        self._changing: set[Value] = caller._changing if caller else set()
        for result, offset, type in graph.joined_results:
            self.parameters.setdefault(result, {}).setdefault(offset, self.new_variable(type))

    def new_variable(self, type: ir.Type) -> ir.Register:
        self._changing.add(variable := ir.Register(type))
        return variable

    def lasting(self, value: Value) -> Value:
        """One that no later assignment changes."""
        return self._b.variable(value) if value in self._changing else value

    def get(self, register: Register) -> Value:
        if (value := self.values.get(register)) is None:
            value = self.values[register] = self.new_variable(INTEGERS[register.bits])
        return value

    def set(self, register: Register, value: Value) -> None:
        if self.is_recursive or register in self.graph.variables:
            self._assign(self.get(register), value)
        else:
            self.values[register] = self.lasting(value)

    def _assign(self, variable: Value, value: Value) -> None:
        assert isinstance(variable, ir.Register)
        self._b.assign(variable, self._b.bitcast(value, variable.type))

    def holds(self, variable: Variable) -> bool:
        """Whether it is a parameter of a call. A kernel's are in memory."""
        return variable.space == "param" and not (self.function.is_kernel and variable in self.function.parameters)

    def load(self, parameter: Variable, offset: int, type: ir.Type) -> Value:
        _require_within(parameter, offset, type)
        return part_at(self._b, self.parameters.get(parameter, {}), offset, type)

    def store(self, parameter: Variable, offset: int, value: Value) -> None:
        _require_within(parameter, offset, value.type)
        parts = self.parameters.setdefault(parameter, {})
        if self.graph.joined_results and parameter in self.function.results:
            self._assign(parts[offset], value)
        else:
            parts[offset] = self.lasting(value)


def _require_within(parameter: Variable, offset: int, type: ir.Type) -> None:
    if not 0 <= offset <= parameter.size - type.size:
        raise Mismatch(f"it reaches outside the parameter `{parameter.name}`")
