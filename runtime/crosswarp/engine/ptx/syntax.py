"""The parts of a PTX module."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from crosswarp.engine import ir

_T = TypeVar("_T")


class Type(NamedTuple):
    """As a suffix names it."""

    name: str
    scalar: ir.Type
    signed: bool = False
    lanes: int = 1
    """More than one for a packed type, such as `f16x2`. The first is in the low bits."""

    @property
    def bits(self) -> int:
        return self.scalar.bits * self.lanes

    @property
    def whole(self) -> ir.Type:
        """What holds all its lanes."""
        return self.scalar if self.lanes == 1 else ir.INTEGERS[self.bits]


_FLOATS = {
    "f16": ir.F16,
    "bf16": ir.BF16,
    "tf32": ir.F32,
    "f32": ir.F32,
    "f64": ir.F64,
    "e4m3": ir.E4M3,
    "e5m2": ir.E5M2,
}
_SCALARS = [
    *(Type(f"{kind}{bits}", type, kind == "s") for kind in "bus" for bits, type in ir.INTEGERS.items()),
    *(Type(name, type, True) for name, type in _FLOATS.items()),
    Type("pred", ir.BOOL),
]
TYPES = {each.name: each for each in _SCALARS}
TYPES |= {
    f"{name}x2": TYPES[name]._replace(name=f"{name}x2", lanes=2)
    for name in ("u16", "s16", "f16", "bf16", "f32", "e4m3", "e5m2")
}


@dataclass(eq=False)
class Register:
    name: str
    bits: int


class Number(NamedTuple):
    value: int | float
    float_bits: int = 0
    """32 or 64 where `value` holds the bits of a float, as in `0f3F800000`."""


@dataclass(eq=False)
class Variable:
    """Anything that is declared outside the registers."""

    name: str
    space: str
    """`global`, `const`, `shared`, `local` or `param`."""
    type: Type
    size: int
    alignment: int
    is_array: bool = False
    is_extern: bool = False
    is_pointer: bool = False
    """Whether a parameter has the attribute `.ptr`."""
    initial: tuple["Operand", ...] = ()
    """One for each element, up to the last that is given."""


class Symbol(NamedTuple):
    """A variable's address, or by its name a function, a label or a special register such as `%tid.x`."""

    target: Variable | str
    offset: int = 0
    is_generic: bool = False
    """In an initializer."""
    byte: int | None = None
    """Which byte of the address an initializer takes."""


class Address(NamedTuple):
    """`[base+offset]`. A texture's has coordinates: `[base, {x, y}]`."""

    base: Register | Number | Symbol
    offset: int = 0
    coordinates: "Operand | None" = None


class Vector(NamedTuple):
    """`{a, b}`, the list of a call, or two results: `d|p`."""

    items: tuple["Operand", ...]


class Not(NamedTuple):
    predicate: Register


@dataclass(frozen=True)
class Sink:
    """`_`."""


Operand = Register | Number | Symbol | Address | Vector | Not | Sink


def leaves(operands: tuple[Operand, ...]) -> Iterator[Operand]:
    """The registers, numbers and symbols in them."""
    for each in operands:
        if type(each) is Register:
            yield each
        elif isinstance(each, Vector):
            yield from leaves(each.items)
        elif isinstance(each, Address):
            yield from leaves((each.base, each.coordinates or each.base))
        else:
            yield each.predicate if isinstance(each, Not) else each


@dataclass(frozen=True, eq=False)
class Opcode:
    """`ld.global.v2.f32` has the name `ld`, the modifiers `global` and `v2`, and one type."""

    text: str
    name: str
    modifiers: tuple[str, ...]
    types: tuple[Type, ...]

    @property
    def type(self) -> Type:
        return self.types[-1]

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def choose(self, table: Mapping[str, _T], default: _T) -> _T:
        """What the table has for the first modifier that is in it."""
        return next((table[each] for each in self.modifiers if each in table), default)


@cache
def opcode(text: str) -> Opcode:
    name, *words = text.split(".")
    types = tuple(TYPES[word] for word in words if word in TYPES)
    return Opcode(text, name, tuple(word for word in words if word not in TYPES), types)


class Location(NamedTuple):
    """From a `.loc`."""

    file: int
    line: int
    inlined_at: "Location | None" = None


class Statement(NamedTuple):
    opcode: Opcode
    operands: tuple[Operand, ...]
    guard: Register | Not | None
    line: int
    """Of the PTX."""
    location: Location | None


@dataclass(eq=False)
class Body:
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    """The statement that each comes before."""
    variables: list[Variable] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: tuple[Variable | Register, ...]
    results: tuple[Variable | Register, ...]
    directives: dict[str, tuple[int, ...]]
    """Such as `maxntid` and `reqntid`."""
    span: tuple[int, int] | None
    """Where its body is in the text, if it has one."""
