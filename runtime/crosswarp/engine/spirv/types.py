"""SPIR-V's types, as the scalars that make them up and where those lie in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from crosswarp.engine import ir, limits
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.spirv.module import Decoration, Decorations, Module, Op

_FLOATS = {(16,): ir.F16, (32,): ir.F32, (64,): ir.F64, (16, 0): ir.BF16, (8, 4214): ir.E4M3, (8, 4215): ir.E5M2}
_FLOATS[4, 4225] = ir.E2M1
_LARGEST = 1 << 40
_SUBGROUP = 3


class Member(NamedTuple):
    type: "Type"
    offset: int
    decorations: Decorations


@dataclass(eq=False)
class Type:
    """A scalar, a sequence of one element, or a structure. Pointers and images are scalars that hold an address."""

    op: Op
    size: int = 0
    alignment: int = 1
    scalar: ir.Type | None = None
    element: "Type | None" = None
    length: int = 0
    """0 where only a launch gives it."""
    stride: int = 0
    members: tuple[Member, ...] = ()
    is_signed: bool = False
    has_union: bool = False
    shape: tuple[int, int] = (0, 0)
    """Of a cooperative matrix. Its `length` is what one of its `holders` has."""
    holders: int = 0
    spans_block: bool = False

    @property
    def kind(self) -> str:
        return self.op.name.removeprefix("Type")

    @cached_property
    def count(self) -> int:
        if self.element:
            return self.length * self.element.count
        return 1 if self.scalar else sum(member.type.count for member in self.members)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        return tuple(offset for offset, _ in self._leaves)

    @cached_property
    def scalars(self) -> tuple[ir.Type, ...]:
        return tuple(scalar for _, scalar in self._leaves)

    @cached_property
    def _leaves(self) -> list[tuple[int, ir.Type]]:
        if self.count > 64 and self.count > limits.INSTRUCTIONS.value:
            raise LimitExceeded(f"the kernel handles {self.count:,} numbers as one value; {limits.INSTRUCTIONS.advice}")
        if self.scalar:
            return [(0, self.scalar)]
        return [(start + offset, each) for start, part in self._parts() for offset, each in part._leaves]

    def _parts(self) -> Iterator[tuple[int, "Type"]]:
        if self.element and self.count:
            yield from ((index * self.stride, self.element) for index in range(self.length))
        yield from ((member.offset, member.type) for member in self.members)

    @property
    def innermost(self) -> "Type":
        return self.element.innermost if self.element else self

    def part(self, index: int) -> tuple[int, "Type"]:
        """How many scalars come before it, and its type."""
        if self.element and index < self.length:
            return index * self.element.count, self.element
        return sum(member.type.count for member in self.members[:index]), self.members[index].type


class Types:
    def __init__(self, module: Module, number: Callable[[int], int], holders: Callable[[bool], int]) -> None:
        self._module, self._number, self._holders = module, number, holders
        self._known: dict[int, Type] = {}

    def __getitem__(self, id: int) -> Type:
        if id not in self._known:
            self._known[id] = made = self._make(self._module.declared[id])
            if made.size > _LARGEST:
                raise LimitExceeded(f"the kernel has a type of {made.size:,} bytes, which no device can hold")
        return self._known[id]

    def pointee(self, pointer: Type) -> Type:
        if pointer.kind != "Pointer":
            raise ValueError("it needs a pointer")
        return self[pointer.op.words[2]]

    def _make(self, op: Op) -> Type:
        decorations = self._module.decorations[op.words[0]]
        match op.name.removeprefix("Type"), op.words[1:]:
            case "Void" | "Opaque", _:
                return Type(op)
            case "Bool", _:
                return _scalar(op, ir.BOOL)
            case "Int", (8 | 16 | 32 | 64 as bits, is_signed):
                return replace(_scalar(op, ir.INTEGERS[bits]), is_signed=bool(is_signed))
            case "Float", format if format in _FLOATS:
                return _scalar(op, _FLOATS[format])
            case "Pointer" | "Image" | "Event", _:
                return replace(_scalar(op, ir.I64), stride=decorations.get(Decoration.ARRAY_STRIDE, (0,))[0])
            case "Sampler", _:
                return _scalar(op, ir.I32)
            case "SampledImage", _:
                return _sequence(op, _scalar(op, ir.I64), 2)
            case "Vector", (element, length):
                vector = _sequence(op, self[element], length)
                padded = vector.stride * (length + (length == 3))
                return replace(vector, size=padded, alignment=padded) if self._module.is_opencl else vector
            case "Matrix", (column, length):
                return _sequence(op, self[column], length)
            case "Array" | "RuntimeArray", (element, *length):
                stride = decorations.get(Decoration.ARRAY_STRIDE, (0,))[0]
                return _sequence(op, self[element], self._number(length[0]) if length else 0, stride)
            case "Struct", members:
                return self._structure(op, members, Decoration.PACKED in decorations)
            case "CooperativeMatrixKHR" | "CooperativeMatrixNV", (element, scope, rows, columns, *_):
                shape, spans_block = (self._number(rows), self._number(columns)), self._number(scope) != _SUBGROUP
                holders = self._holders(spans_block)
                own = _sequence(op, self[element], -(-shape[0] * shape[1] // holders))
                return replace(own, shape=shape, holders=holders, spans_block=spans_block)
            case "TensorLayoutNV", (rank, _):
                return _sequence(op, _scalar(op, ir.I32), 5 * self._number(rank) + 1)
            case "TensorViewNV", (rank, *_):
                return _sequence(op, _scalar(op, ir.I32), 2 * self._number(rank) + 4)
        if op.name.startswith("Type"):
            raise NotCheckable(f"the checker cannot run a kernel that uses Op{op.name} {op.words[1:]}")
        raise ValueError(f"%{op.words[1]} is not a type")

    def _structure(self, op: Op, ids: tuple[int, ...], is_packed: bool) -> Type:
        members, end, alignment = [], 0, 1
        for index, id in enumerate(ids):
            decorations = self._module.decorations.get((op.words[0], index), {})
            type = _with_matrix_layout(self[id], decorations)
            unit = 1 if is_packed else type.alignment
            offset = decorations.get(Decoration.OFFSET, (end + -end % unit,))[0]
            members.append(Member(type, offset, decorations))
            end, alignment = max(end, offset + type.size), max(alignment, unit)
        is_union = self._module.names.get(op.words[0], "").startswith("union.")
        has_union = is_union or any(member.type.innermost.has_union for member in members)
        return Type(op, end + -end % alignment, alignment, members=tuple(members), has_union=has_union)


def _scalar(op: Op, scalar: ir.Type) -> Type:
    return Type(op, scalar.size, scalar.size, scalar)


def _sequence(op: Op, element: Type, length: int, stride: int = 0) -> Type:
    stride = stride or element.size
    return Type(op, length * stride, element.alignment, element=element, length=length, stride=stride)


def _with_matrix_layout(type: Type, decorations: Decorations) -> Type:
    """A member says how the matrices in it lie, which their own type does not."""
    if Decoration.MATRIX_STRIDE not in decorations or not type.element:
        return type
    if type.kind != "Matrix":
        return replace(type, element=_with_matrix_layout(type.element, decorations))
    stride, column = decorations[Decoration.MATRIX_STRIDE][0], type.element
    if Decoration.ROW_MAJOR not in decorations:
        return replace(type, stride=stride, size=stride * type.length)
    return replace(type, element=replace(column, stride=stride), stride=column.stride, size=stride * column.length)
