"""The instructions for cooperative matrices. A fragment is one element of a local array of them."""

from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.expressions import Expressions
from crosswarp.backends.vulkan.emitter.types import UINT32
from crosswarp.backends.vulkan.emitter.variables import Variables
from crosswarp.spirv.grammar import CooperativeMatrixLayout, CooperativeMatrixOperands, Op
from crosswarp.tir.stmt import MatrixStep, Window
from crosswarp.tir.tiles import constants

_ALL_SIGNED = sum(CooperativeMatrixOperands)


def write(step: MatrixStep, blocks: Blocks, variables: Variables, exprs: Expressions) -> None:
    def pointer(window: Window) -> int:
        return exprs.element(window.buffer, window.start.indices)

    def fragment(slot: Window) -> int:
        return blocks.compute(Op.Load, variables.type_in(slot.buffer), pointer(slot))

    def arrangement(piece: Window, writes: bool) -> list[int]:
        down, across = constants(piece.strides)
        layout = CooperativeMatrixLayout.RowMajorKHR if across == 1 else CooperativeMatrixLayout.ColumnMajorKHR
        numbers = layout, down if across == 1 else across
        return [*(blocks.types.constant(each, UINT32) for each in numbers), *variables.access(piece.buffer, writes)]

    target, *sources = step.windows
    if step.name == "store":
        blocks.emit(Op.CooperativeMatrixStoreKHR, pointer(target), fragment(*sources), *arrangement(target, True))
        return
    if step.name == "load":
        op, operands = Op.CooperativeMatrixLoadKHR, [pointer(*sources), *arrangement(sources[0], False)]
    else:
        signs = [_ALL_SIGNED] * target.buffer.dtype.is_integer
        op, operands = Op.CooperativeMatrixMulAddKHR, [*map(fragment, (*sources, target)), *signs]
    result = blocks.compute(op, variables.type_in(target.buffer), *operands)
    blocks.emit(Op.Store, pointer(target), result)
