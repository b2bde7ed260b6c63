"""Reach the elements of a global buffer of 8 or 16 bits through its words, on a device that can address nothing less.

    x = A[i]    ->    x = A[i // 2] >> i % 2 * 16 & 0xffff
    B[i] = x    ->    atomic and(B[i // 2], ~(0xffff << i % 2 * 16)); atomic or(B[i // 2], x << i % 2 * 16)

Another thread may be storing the rest of the word, which is why a store is atomic.
"""

from crosswarp.passes.legalize.accesses import position
from crosswarp.passes.legalize.float_bits import WORD
from crosswarp.tir.accesses import buffers_read, buffers_written
from crosswarp.tir.buffer import GLOBAL, Buffer
from crosswarp.tir.construct import cast, const, lane
from crosswarp.tir.expr import Expr, Load, Pack, Var
from crosswarp.tir.polynomial import Polynomial
from crosswarp.tir.stmt import Atomic, Kernel, Let, Stmt, seq


class PackedWords:
    def __init__(self, buffer: Buffer) -> None:
        self._bits, self._count = buffer.dtype.bits, WORD.bits // buffer.dtype.bits
        self.words = Buffer(buffer.name, WORD, (buffer.size // self._count,), GLOBAL, buffer.storage)

    @staticmethod
    def serve(buffer: Buffer, kernel: Kernel) -> bool:
        """Its last word must be whole. And a load of a word would race with the stores of its other elements."""
        is_whole = Polynomial.of(buffer.size).divide(WORD.bits // buffer.dtype.bits)[1].constant == 0
        return is_whole and buffer not in buffers_read(kernel.body) & buffers_written(kernel.body)

    def _places(self, index: Expr) -> list[tuple[Expr, Expr]]:
        """For each lane, its word and its first bit."""
        indices = [position(index, each) for each in range(index.dtype.lanes)] if index.dtype.lanes > 1 else [index]
        return [(each // self._count, cast(each % self._count, WORD) * self._bits) for each in indices]

    def load(self, index: Expr) -> Expr:
        parts = [Load(self.words, (at,)) >> shift & (1 << self._bits) - 1 for at, shift in self._places(index)]
        return Pack(tuple(parts)) if len(parts) > 1 else parts[0]

    def store(self, index: Expr, value: Expr) -> Stmt:
        stored = Var("stored", value.dtype)
        stmts: list[Stmt] = [Let(stored, value)]
        for number, (at, shift) in enumerate(self._places(index)):
            bits = lane(stored, number) if value.dtype.lanes > 1 else stored
            others = ~(const((1 << self._bits) - 1, WORD) << shift)
            stmts.append(Atomic(Var("old", WORD), "and", self.words, (at,), (others,)))
            stmts.append(Atomic(Var("old", WORD), "or", self.words, (at,), (bits << shift,)))
        return seq(stmts)
