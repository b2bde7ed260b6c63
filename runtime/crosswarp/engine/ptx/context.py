"""What the handler of an instruction works with: its operands as values, and memory."""

import struct
from collections.abc import Callable, Sequence
from typing import Protocol

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder, Mismatch
from crosswarp.engine.ir import BOOL, F32, F64, I32, I64, INTEGERS, Access, Action, Block, Constant, Site, Value
from crosswarp.engine.number import Number as Scalar
from crosswarp.engine.ptx.syntax import Address, Not, Number, Opcode, Operand, Register, Sink, Symbol, Variable, Vector

SHARED = ("shared", "shared::cta", "shared::cluster")
"""Each block is a cluster of its own."""
SPACES = {name: name.partition("::")[0] for name in ("global", "const", "local", "param", *SHARED)}
"""For `Opcode.choose`. An instruction that names none takes a generic address."""
WINDOW_SHIFT = 21
"""An address in the shared space must fit 32 bits. It has its storage above this bit, and below it an offset from the
middle. In every other space, an address is the same as a generic one."""


class Call(Protocol):
    """Of an external function."""

    @property
    def name(self) -> str: ...

    def argument(self, position: int, type: ir.Type, /) -> Value: ...

    def give(self, value: Value, signed: bool = False, /) -> None: ...


class Frame(Protocol):
    """One inlined call."""

    def get(self, register: Register, /) -> Value: ...

    def set(self, register: Register, value: Value, /) -> None: ...

    def holds(self, variable: Variable, /) -> bool: ...

    def load(self, parameter: Variable, offset: int, type: ir.Type, /) -> Value: ...

    def store(self, parameter: Variable, offset: int, value: Value, /) -> None: ...


class Context:
    frame: Frame
    symbol: Callable[[Symbol], Value]

    def __init__(self, width: int, architecture: int, builder: Builder | None = None) -> None:
        self.builder = builder or Builder()
        self.width = width
        """Of a warp. Where it is not 32, a mask may have 64 bits."""
        self.architecture = architecture
        """80 for sm_80."""
        self.short_spaces = {"shared"}
        """Those whose addresses must fit 32 bits."""
        self.clock = self.builder.variable(Constant(I64, 0))
        self.kept: dict[object, object] = {}
        """For handlers that have something to remember from one instruction to another."""

    def compute(self, op: Opcode, formula: Callable[..., Scalar], operands: Sequence[Scalar]) -> Scalar:
        """One lane of an instruction. This and `call` are where another device may differ."""
        return formula(op, *operands)

    def call(self, name: str, function: Callable[..., Scalar], operands: Sequence[Scalar]) -> Scalar:
        """A function of libdevice."""
        return function(*operands)

    def end_thread(self) -> None:
        """What is translated next cannot be reached."""
        self.builder.end()
        self.builder.enter(Block())

    def undefined_if(self, condition: Value, note: str) -> None:
        if condition != Constant(BOOL, 0):
            with self.builder.when(condition):
                self.builder.trap(note, is_undefined=True)

    # --- Operands ---

    def read(self, operand: Operand, type: ir.Type) -> Value:
        """A wider register gives its low bits. The value holds until the handler writes to that register."""
        if isinstance(operand, Register):
            value = self.frame.get(operand)
        elif isinstance(operand, Number):
            return self._number(operand, type)
        elif isinstance(operand, Symbol):
            value = self.symbol(operand)
        elif isinstance(operand, Not):
            value = self.builder.op("xor", self.read(operand.predicate, BOOL), 1)
        elif isinstance(operand, Vector) and len(operand.items) == 1:
            return self.read(operand.items[0], type)
        else:
            raise Mismatch("it has something else in place of a register or a number")
        if value.type is type:
            return value
        if value.type.bits == type.bits:
            return self.builder.bitcast(value, type)
        if BOOL in (type, value.type) or (value.type.bits < type.bits and isinstance(operand, Register)):
            raise Mismatch(f"it takes {value.type.bits} bits for {type.name}")
        return self.builder.from_bits(self.builder.to_bits(value, INTEGERS[type.bits]), type)

    def _number(self, number: Number, type: ir.Type) -> Value:
        value, bits = number
        if isinstance(value, float):
            value, bits = struct.unpack("<Q", struct.pack("<d", value))[0], 64
        if bits:
            real = Constant(F32 if bits == 32 else F64, int(value))
            if type.is_float:
                return self.builder.convert(real, type)
            return self.builder.bitcast(self.builder.convert(real, F32) if type is I32 else real, type)
        return Constant(BOOL, int(value != 0)) if type is BOOL else self.builder.constant(type, value)

    def read_all(self, operand: Operand, type: ir.Type) -> list[Value]:
        return [self.read(each, type) for each in items(operand)]

    def read_whole(self, operand: Operand) -> Value:
        """As an integer as wide as its register. A number has 32 bits, unless it needs 64."""
        if isinstance(operand, Register):
            return self.read(operand, INTEGERS[operand.bits])
        return self.read(operand, I64 if isinstance(operand, Number) and operand.value >= 2**32 else I32)

    def constant(self, operand: Operand) -> int:
        """Without a sign. Constants are followed through registers and calls."""
        if not isinstance(value := self.read_whole(operand), Constant):
            raise Mismatch("it needs a constant")
        return value.bits

    def write(self, operand: Operand, value: Value, signed: bool = False) -> None:
        """A wider register is filled with zeros, or with the sign."""
        if isinstance(operand, Register):
            if operand.bits != value.type.bits:
                if operand.bits < value.type.bits or value.type is BOOL:
                    raise Mismatch(f"it puts {value.type.name} in a register of {operand.bits} bits")
                whole = self.builder.bitcast(value, INTEGERS[value.type.bits])
                value = self.builder.convert(whole, INTEGERS[operand.bits], signed and not value.type.is_float)
            self.frame.set(operand, value)
        elif isinstance(operand, Vector) and len(operand.items) == 1:
            self.write(operand.items[0], value, signed)
        elif not isinstance(operand, Sink):
            raise Mismatch("its result is not a register")

    def write_all(self, operand: Operand, values: Sequence[Value], signed: bool = False) -> None:
        for each, value in zip(items(operand), values, strict=True):
            self.write(each, value, signed)

    def pack(self, parts: Sequence[Value]) -> Value:
        """As one integer, with the first in its low bits."""
        b, bits = self.builder, parts[0].type.bits
        whole = b.to_bits(parts[0], type := INTEGERS[bits * len(parts)])
        for position, part in enumerate(parts[1:], 1):
            whole = b.op("or", whole, b.op("shl", b.to_bits(part, type), position * bits))
        return whole

    def unpack(self, whole: Value, type: ir.Type) -> list[Value]:
        b = self.builder
        whole = b.bitcast(whole, INTEGERS[whole.type.bits])
        return [b.from_bits(b.op("lshr", whole, start), type) for start in range(0, whole.type.bits, type.bits)]

    # --- Memory ---

    def address(self, operand: Operand, space: str | None) -> Value:
        """The generic address for `[...]` in one of `SPACES`."""
        if not isinstance(operand, Address):
            raise Mismatch("it needs an address in brackets")
        b, base = self.builder, operand.base
        value = self.symbol(base) if isinstance(base, Symbol) else self.read_whole(base)
        named = base.target if isinstance(base, Symbol) else None
        if (named.space if isinstance(named, Variable) else space) in self.short_spaces:
            return self.from_window(b.op("add", b.convert(value, I32), operand.offset))
        return b.op("add", b.convert(value, I64), operand.offset)

    def address_for(self, op: Opcode, operand: Operand) -> Value:
        return self.address(operand, op.choose(SPACES, None))

    def from_window(self, window: Value) -> Value:
        b, window = self.builder, self.builder.convert(window, I64)
        storage = b.op("shl", b.op("lshr", window, WINDOW_SHIFT), ir.STORAGE_SHIFT)
        offset = b.op("add", b.op("and", window, (1 << WINDOW_SHIFT) - 1), ir.MIDDLE - (1 << WINDOW_SHIFT - 1))
        return b.op("add", storage, offset)

    def to_window(self, address: Value) -> Value:
        """In 64 bits."""
        b = self.builder
        storage = b.op("shl", b.op("lshr", address, ir.STORAGE_SHIFT), WINDOW_SHIFT)
        offset = b.op("sub", b.op("and", address, 2 * ir.MIDDLE - 1), ir.MIDDLE - (1 << WINDOW_SHIFT - 1))
        return b.op("add", storage, offset)

    def site(self, action: Action, size: int = 0, alignment: int = 0) -> Site:
        """An access must be aligned to its size, unless another alignment is given."""
        return Site(action, self.builder.place, size, alignment or max(size, 1))

    def load(self, address: Value, type: ir.Type, count: int = 1, site: Site | None = None) -> Sequence[Value]:
        """Consecutive scalars, in one access."""
        site = site or self.site(Action.READ, type.size * count)
        return self.builder.load(address, [type] * count, Access(site, tuple(range(0, site.size, type.size))))

    def store(self, address: Value, values: Sequence[Value], site: Site | None = None) -> None:
        size = values[0].type.size
        site = site or self.site(Action.WRITE, size * len(values))
        self.builder.store(address, values, Access(site, tuple(range(0, site.size, size))))


def items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Vector) else (operand,)
