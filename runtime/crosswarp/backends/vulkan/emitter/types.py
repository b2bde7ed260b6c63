"""Types and constants, each declared once, with the capabilities that they need."""

import numpy as np

from crosswarp.backends.vulkan.emitter.layout import Layout
from crosswarp.spirv.grammar import Capability, Decoration, Op, StorageClass
from crosswarp.spirv.instructions import instruction
from crosswarp.tir.dtype import DType

UINT32 = DType("uint32")

_INTEGER_CAPABILITIES = {8: Capability.Int8, 16: Capability.Int16, 64: Capability.Int64}
_FLOAT_CAPABILITIES = {16: Capability.Float16, 64: Capability.Float64}
_STORAGE_CAPABILITIES = {8: Capability.StorageBuffer8BitAccess, 16: Capability.StorageBuffer16BitAccess}


def unsigned(dtype: DType) -> DType:
    return DType(f"uint{dtype.bits}").with_lanes(dtype.lanes)


class Types:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._declared: dict[tuple[int, ...], int] = {}
        self._of_dtype: dict[DType, int] = {}
        self._storage_blocks: dict[DType, int] = {}

    def declare(self, op: Op, *operands: int) -> int:
        key = (op, *operands)
        if key not in self._declared:
            result = self._declared[key] = self._layout.new_id()
            self._layout.declarations.append(instruction(op, result, *operands))
        return self._declared[key]

    def of(self, dtype: DType) -> int:
        if dtype not in self._of_dtype:
            self._of_dtype[dtype] = self._declare_dtype(dtype)
        return self._of_dtype[dtype]

    def _declare_dtype(self, dtype: DType) -> int:
        if dtype.lanes > 1:
            return self.declare(Op.TypeVector, self.of(dtype.element), dtype.lanes)
        if dtype.is_bool:
            return self.declare(Op.TypeBool)
        self._need((_FLOAT_CAPABILITIES if dtype.is_float else _INTEGER_CAPABILITIES).get(dtype.bits))
        if dtype.is_float:
            return self.declare(Op.TypeFloat, dtype.bits)
        return self.declare(Op.TypeInt, dtype.bits, dtype.kind == "int")

    def _need(self, capability: Capability | None) -> None:
        if capability is not None:
            self._layout.capabilities.add(capability)

    def pointer(self, storage: StorageClass, pointee: int) -> int:
        return self.declare(Op.TypePointer, storage, pointee)

    def array(self, element: DType, length: int) -> int:
        """For shared and local memory, which must not have an explicit layout."""
        return self.declare(Op.TypeArray, self.of(element), self.constant(length, UINT32))

    def block(self, members: list[tuple[str, int, int]]) -> int:
        """A new struct for memory that the host fills. Each member is a name, a type and an offset."""
        struct = self._layout.new_id()
        self._layout.declarations.append(instruction(Op.TypeStruct, struct, *(type_id for _, type_id, _ in members)))
        self._layout.decorate(struct, Decoration.Block)
        for position, (name, _, offset) in enumerate(members):
            self._layout.place_member(struct, position, name, offset)
        return struct

    def storage_block(self, element: DType) -> int:
        """The type of a storage buffer: a block that holds one array of any length."""
        if element not in self._storage_blocks:
            self._need(_STORAGE_CAPABILITIES.get(element.bits))
            array = self.declare(Op.TypeRuntimeArray, self.of(element))
            self._layout.decorate(array, Decoration.ArrayStride, element.nbytes)
            self._storage_blocks[element] = self.block([("elements", array, 0)])
        return self._storage_blocks[element]

    def constant(self, value: float, dtype: DType) -> int:
        """`value` in every lane."""
        if dtype.lanes > 1:
            return self._constant(Op.ConstantComposite, dtype, *[self.constant(value, dtype.element)] * dtype.lanes)
        if dtype.is_bool:
            return self._constant(Op.ConstantTrue if value else Op.ConstantFalse, dtype)
        # A narrow signed integer is sign-extended to its word.
        bits = int.from_bytes(np.array(value, dtype.numpy).tobytes(), "little") if dtype.is_float else int(value)
        return self._constant(Op.Constant, dtype, *(bits >> shift & 0xFFFFFFFF for shift in range(0, dtype.bits, 32)))

    def _constant(self, op: Op, dtype: DType, *operands: int) -> int:
        type_id = self.of(dtype)
        key = (op, type_id, *operands)
        if key not in self._declared:
            result = self._declared[key] = self._layout.new_id()
            self._layout.declarations.append(instruction(op, type_id, result, *operands))
        return self._declared[key]
