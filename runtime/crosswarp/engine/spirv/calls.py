"""Hand an extended instruction to the table of its set."""

from crosswarp.engine import ir
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.spirv import memory
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, value
from crosswarp.engine.spirv.extended import SETS
from crosswarp.engine.spirv.semantics import Operands
from crosswarp.engine.spirv.types import Type


class Call:
    """As `extended.call.Call` describes it."""

    def __init__(self, c: Context, type: Type, number: int, operands: tuple[int, ...]) -> None:
        self.builder, self.number, self.result, self.count = c.builder, number, type.scalars, len(operands)
        self._c, self._operands = c, operands

    def value(self, position: int) -> Scalars:
        return self._c[self._operands[position]]

    def literal(self, position: int) -> int:
        return self._operands[position]

    def element(self, position: int) -> ir.Type:
        return self._c.pointer(self._operands[position]).pointee.scalars[0]

    def _reach(self, position: int, offset: ir.Value | None, count: int) -> tuple[Pointer, range]:
        pointer, size = self._c.pointer(self._operands[position]), self.element(position).size
        if offset is not None:
            pointer = memory.moved(self._c, pointer, self.builder.convert(offset, ir.I64), size)
        return pointer, range(0, count * size, size)

    def load(self, position: int, offset: ir.Value | None, count: int, aligned: int = 1) -> Scalars:
        pointer, offsets = self._reach(position, offset, count)
        return memory.read(
            self._c, pointer, offsets, [self.element(position)] * count, Operands(aligned * offsets.step)
        )

    def store(self, position: int, offset: ir.Value | None, values: Scalars, aligned: int = 1) -> None:
        pointer, offsets = self._reach(position, offset, len(values))
        memory.write(self._c, pointer, offsets, values, Operands(aligned * offsets.step))


@value("ExtInst")
def _extended(c: Context, type: Type, instruction_set: int, number: int, *operands: int) -> Scalars:
    if (name := c.module.sets[instruction_set]) not in SETS:
        raise NotCheckable(f"the checker cannot run the instructions of {name}")
    return SETS[name](Call(c, type, number, operands))
