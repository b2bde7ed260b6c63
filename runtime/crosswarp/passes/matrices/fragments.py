"""The three ways to hold a piece of a tile in registers, and to multiply such fragments.

`lanes` threads hold a fragment together, each in `length` elements of a local buffer, which a `slot` is a window on.
"""

from abc import ABC, abstractmethod
from functools import reduce
from operator import or_

from crosswarp.target.matrix_units import MatrixUnit
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import const, lane, reinterpret
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Load, Ramp
from crosswarp.tir.simplify import prove
from crosswarp.tir.stmt import MatrixStep, MatrixUse, Stmt, Store, Window, seq
from crosswarp.tir.tiles import constants, element_of, offset_of, transposed

_WORD = DType("uint32")
_ALIGNMENT = 16


def _assign(target: Load, value: Expr) -> Stmt:
    return Store(target.buffer, target.indices, value)


class Fragments(ABC):
    def __init__(self, unit: MatrixUnit, total: DType, lanes: int) -> None:
        self.unit, self.total, self.lanes = unit, total, lanes

    def takes(self, use: MatrixUse, tile: Window, facts: Facts) -> bool:
        return not any(extent % size for extent, size in zip(constants(tile.shape), self.unit.shape(use), strict=True))

    def length(self, use: MatrixUse) -> int:
        return 1

    @abstractmethod
    def dtype(self, use: MatrixUse) -> DType: ...

    @abstractmethod
    def load(self, use: MatrixUse, slot: Window, piece: Window) -> Stmt: ...

    @abstractmethod
    def store(self, slot: Window, piece: Window) -> Stmt: ...

    def multiply(self, total: Window, a: Window, b: Window) -> Stmt:
        return MatrixStep("multiply", (total,), (a, b), str(self.unit))


class Scalars(Fragments):
    """For any device: a fragment is one element, in one thread."""

    def __init__(self, total: DType) -> None:
        super().__init__(MatrixUnit(total, 1, 1, 1), total, 1)

    def dtype(self, use: MatrixUse) -> DType:
        return self.total

    def load(self, use: MatrixUse, slot: Window, piece: Window) -> Stmt:
        return _assign(slot.start, piece.start.astype(self.total))

    def store(self, slot: Window, piece: Window) -> Stmt:
        return _assign(piece.start, slot.start)

    def multiply(self, total: Window, a: Window, b: Window) -> Stmt:
        return _assign(total.start, total.start + a.start * b.start)


class Opaque(Fragments):
    """SPIR-V's cooperative matrices. Only the device knows which lane has which element, so it moves them."""

    def takes(self, use: MatrixUse, tile: Window, facts: Facts) -> bool:
        """Vulkan wants rows or columns that are contiguous, and aligned to their length or else to 16 bytes."""
        strides, nbytes = constants(tile.strides), tile.buffer.dtype.nbytes
        if 1 not in strides or not super().takes(use, tile, facts):
            return False
        along = 1 if strides[1] == 1 else 0
        aligned = min(self.unit.shape(use)[along], _ALIGNMENT // nbytes)
        offsets = const(strides[1 - along]), const(self.unit.shape(use)[along]), offset_of(tile, 0, 0)
        return all(prove((each % aligned).equal(0), facts) for each in offsets)

    def dtype(self, use: MatrixUse) -> DType:
        return self.total if use == "total" else DType(self.unit.dtype)

    def load(self, use: MatrixUse, slot: Window, piece: Window) -> Stmt:
        return MatrixStep("load", (slot,), (piece,), str(self.unit), use)

    def store(self, slot: Window, piece: Window) -> Stmt:
        return MatrixStep("store", (piece,), (slot,), str(self.unit))


class Registers(Fragments):
    """For PTX's `mma`, which says where each element goes, so that plain loads and stores move them.

    Four lanes in turn hold a row of the total, two elements each. They hold a row of `a` or a column of `b` likewise,
    a word each. Further registers go on eight rows down, and then along the depth.
    """

    def __init__(self, unit: MatrixUnit, total: DType, lanes: int, thread: Expr) -> None:
        super().__init__(unit, total, lanes)
        self._line, self._member = thread % lanes // 4, thread % 4
        self._in_word = _WORD.nbytes // DType(unit.dtype).nbytes

    def dtype(self, use: MatrixUse) -> DType:
        return self.total if use == "total" else _WORD

    def length(self, use: MatrixUse) -> int:
        rows, columns = self.unit.shape(use)
        return rows * columns // self.lanes // (1 if use == "total" else self._in_word)

    def _of_total(self, piece: Window) -> list[Load]:
        registers = range(self.length("total"))
        return [element_of(piece, self._line + each // 2 * 8, self._member * 2 + each % 2) for each in registers]

    def _word(self, piece: Window, register: int) -> Expr:
        along, down = divmod(register, constants(piece.shape)[0] // 8)
        first = offset_of(piece, self._line + down * 8, (along * 4 + self._member) * self._in_word)
        run, bits = Load(piece.buffer, (Ramp(first, piece.strides[1], self._in_word),)), piece.buffer.dtype.bits
        parts = (reinterpret(lane(run, each), f"uint{bits}").astype(_WORD) for each in range(self._in_word))
        return reduce(or_, (part << each * bits if each else part for each, part in enumerate(parts)))

    def load(self, use: MatrixUse, slot: Window, piece: Window) -> Stmt:
        lines = transposed(piece) if use == "b" else piece
        values = self._of_total(piece) if use == "total" else [self._word(lines, n) for n in range(self.length(use))]
        return seq(_assign(element_of(slot, each), value) for each, value in enumerate(values))

    def store(self, slot: Window, piece: Window) -> Stmt:
        return seq(_assign(target, element_of(slot, each)) for each, target in enumerate(self._of_total(piece)))
