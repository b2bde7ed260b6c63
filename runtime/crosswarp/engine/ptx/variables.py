"""Give a module's variables their storage, and symbols their values."""

from collections.abc import Callable

from crosswarp.engine import limits
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.ir import I64, Constant, Space, Storage, Value, address_of
from crosswarp.engine.launch import DynamicShared, ModuleVariable
from crosswarp.engine.ptx import specials
from crosswarp.engine.ptx.context import WINDOW_SHIFT, Context
from crosswarp.engine.ptx.frame import Frame
from crosswarp.engine.ptx.module import Module, Reach
from crosswarp.engine.ptx.syntax import Function, Operand, Symbol, Variable

_LARGEST_LOCAL = 512 << 10


class Variables:
    def __init__(self, c: Context, module: Module, reach: Reach) -> None:
        self._c, self._module = c, module
        self._storages: dict[Variable, int] = {}
        self._functions = {function: 16 * number for number, function in enumerate(reach.addressed, 1)}
        # Shared ones come first, since their numbers must fit an address of 32 bits.
        dynamic = 0
        for variable in (each for each in reach.variables if each.space == "shared"):
            if variable.is_extern:  # They all start at one address.
                dynamic = dynamic or self._add(variable, Space.SHARED, slot=DynamicShared())
            self._storages[variable] = dynamic if variable.is_extern else self._add(variable, Space.SHARED)
        if len(c.builder.program.storages) >> 32 - WINDOW_SHIFT:
            raise NotCheckable(f"the kernel has {1 << 32 - WINDOW_SHIFT} shared variables or more")
        for position, parameter in enumerate(reach.functions[0].parameters):
            assert isinstance(parameter, Variable)
            self._storages[parameter] = self._add(parameter, Space.GLOBAL, slot=position)

    def _add(self, variable: Variable, space: Space, copies: int = 1, **rest: object) -> int:
        name, element = self._module.source_name(variable.name), self._module.element_bytes(variable)
        return self._c.builder.storage(Storage(name, space, variable.size * copies, element, **rest))  # type: ignore[arg-type]

    def local(self, variable: Variable, copies: int = 1) -> int:
        """It starts unset, unless it has a copy for each depth of a recursion, of which some are in use."""
        if variable.size > _LARGEST_LOCAL:
            raise Mismatch(f"`{self._module.source_name(variable.name)}` is larger than a thread's 512 KiB")
        storage = self._add(variable, Space.PRIVATE, copies)
        if copies == 1:
            self._c.builder.forget(storage)
        return storage

    def address_of_function(self, function: Function) -> int:
        return self._functions[function]

    def value(self, symbol: Symbol, frame: Frame) -> Value:
        target = symbol.target
        if isinstance(target, str) and target not in self._module.variables:
            if target in self._module.functions:
                return Constant(I64, self._functions[self._module.functions[target]])
            return specials.read(self._c, target)
        variable = self._module.variables[target] if isinstance(target, str) else target
        address = self._c.builder.op("add", self._address(variable, frame)(), symbol.offset)
        return (
            self._c.to_window(address) if variable.space in self._c.short_spaces and not symbol.is_generic else address
        )

    def _address(self, variable: Variable, frame: Frame) -> Callable[[], Value]:
        if variable in frame.locals:
            return frame.locals[variable]
        if variable in self._storages:
            storage = self._storages[variable]
        elif variable.space == "param":  # Taking its address puts it in memory.
            storage = self.local(variable)
            for offset, value in frame.parameters.get(variable, {}).items():
                self._c.store(Constant(I64, address_of(storage) + offset), [value])
        elif variable.space in ("global", "const") and not variable.is_extern:
            storage = self._storages[variable] = self._add(variable, Space.GLOBAL, slot=ModuleVariable(variable.name))
            if variable.size > limits.MEGABYTES.value << 20:
                raise LimitExceeded(f"`{variable.name}` has {variable.size >> 20:,} MB; {limits.MEGABYTES.advice}")
            data = b"".join(self._first_value(variable, each, frame) for each in variable.initial)
            storages = self._c.builder.program.storages
            storages[storage] = storages[storage]._replace(data=data, is_constant=variable.space == "const")
        else:
            raise NotCheckable(
                f"the kernel uses `{self._module.source_name(variable.name)}`, which its file does not define"
            )
        return lambda: Constant(I64, address_of(storage))

    def _first_value(self, variable: Variable, operand: Operand, frame: Frame) -> bytes:
        type = variable.type.whole
        value = self.value(operand, frame) if isinstance(operand, Symbol) else self._c.read(operand, type)
        if not isinstance(value, Constant):
            raise Mismatch(f"the first value of `{variable.name}` is not a constant")
        shift = 8 * (operand.byte or 0) if isinstance(operand, Symbol) else 0
        return (value.bits >> shift).to_bytes(16, "little")[: type.size]
