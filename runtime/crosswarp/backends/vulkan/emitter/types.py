"""Types and constants, each declared once, with the capabilities that they need."""

import numpy as np

from crosswarp.backends.vulkan.emitter.layout import Layout
from crosswarp.spirv.grammar import Capability, CooperativeMatrixUse, Decoration, FPEncoding, Op, Scope, StorageClass
from crosswarp.spirv.instructions import instruction
from crosswarp.target.matrix_units import MatrixUnit
from crosswarp.tir.dtype import DType
from crosswarp.tir.stmt import MatrixUse

UINT32 = DType("uint32")

_INTEGER_CAPABILITIES = {8: Capability.Int8, 16: Capability.Int16, 64: Capability.Int64}
_FLOAT_CAPABILITIES = {16: Capability.Float16, 64: Capability.Float64}
_STORAGE_CAPABILITIES = {8: Capability.StorageBuffer8BitAccess, 16: Capability.StorageBuffer16BitAccess}
_MATRIX_USES = {
    "a": CooperativeMatrixUse.MatrixAKHR,
    "b": CooperativeMatrixUse.MatrixBKHR,
    "total": CooperativeMatrixUse.MatrixAccumulatorKHR,
}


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

    def array(self, element: int, length: int) -> int:
        """For shared and local memory, which must not have an explicit layout."""
        return self.declare(Op.TypeArray, element, self.constant(length, UINT32))

    def fragment(self, unit: MatrixUnit, use: MatrixUse) -> int:
        """A cooperative matrix. Only its elements can be bfloat16, which elsewhere is bits."""
        self._need(Capability.CooperativeMatrixKHR)
        if use != "total" and unit.dtype == "bfloat16":
            self._layout.capabilities |= {Capability.BFloat16TypeKHR, Capability.BFloat16CooperativeMatrixKHR}
            element = self.declare(Op.TypeFloat, 16, FPEncoding.BFloat16KHR)
        else:
            element = self.of(unit.total if use == "total" else DType(unit.dtype))
        numbers = Scope.Subgroup, *unit.shape(use), _MATRIX_USES[use]
        return self.declare(Op.TypeCooperativeMatrixKHR, element, *(self.constant(each, UINT32) for each in numbers))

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
