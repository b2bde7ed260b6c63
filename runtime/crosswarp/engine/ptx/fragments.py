"""Move the fragments of matrices between memory and the lanes of a warp.

A matrix is cut into tiles of 8 lines. In each, lanes 4g to 4g + 3 hold line g, a register each. A line is a row, or
of the right factor a column. A fragment lists its tiles down the matrix, and then along it. `mma` prescribes this, and
`wmma`, which leaves it open, has it too.

The lanes meet before and after they reach memory, as they do on a GPU. That orders no access, so a kernel that relies
on it has a race; but it gets a GPU's result.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from crosswarp.engine import ir
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import F16, F64, I8, I16, I32, I64, INTEGERS, Action, Space, Trait, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx import specials
from crosswarp.engine.ptx.context import SPACES, Context, items
from crosswarp.engine.ptx.formulas import mode, read
from crosswarp.engine.ptx.syntax import Opcode, Operand, Type
from crosswarp.engine.ptx.tables import instruction

WMMA_SHAPES = "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128"
_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_COUNTS = {"x1": 1, "x2": 2, "x4": 4}
_OF_TILES = "sync aligned m8n8 trans shared shared::cta x1 x2 x4"
_OF_WMMA = f"a b c d sync aligned row col global shared shared::cta {WMMA_SHAPES}"


class Fragment(NamedTuple):
    type: Type
    lines: int
    length: int
    is_sum: bool = False
    """Then a lane has two neighbours of a line, whatever their size."""

    @property
    def word(self) -> ir.Type:
        return F64 if self.type.bits == 64 else I32

    @property
    def run(self) -> int:
        """How many elements a lane has of each tile."""
        return 2 if self.is_sum else self.word.bits // self.type.bits

    @property
    def tiles(self) -> list[tuple[int, int]]:
        """The first line of each, and where along it the tile starts."""
        if self.length % (4 * self.run):
            raise Mismatch(f"there is no such shape for {self.type.name}")
        return [(line, at) for at in range(0, self.length, 4 * self.run) for line in range(0, self.lines, 8)]

    @property
    def registers(self) -> int:
        return len(self.tiles) * self.run * self.type.bits // self.word.bits

    def read(self, c: Context, operand: Operand, repeats: bool = False) -> list[Value]:
        return c.read_all(self.fitting(operand, repeats), self.word)[: self.registers]

    def fitting(self, operand: Operand, repeats: bool = False) -> Operand:
        """With `wmma`, a factor of halves has 8 registers, and repeats itself to fill them."""
        wanted = 8 if repeats and self.type.scalar is F16 and not self.is_sum else self.registers
        if len(items(operand)) != wanted:
            raise Mismatch(f"it has {len(items(operand))} registers for a fragment of {wanted}")
        return operand


def shape_of(op: Opcode) -> tuple[int, int, int]:
    found = next(filter(None, map(_SHAPE.fullmatch, op.modifiers)), None)
    if not found:
        raise Mismatch("it has no shape")
    return int(found[1]), int(found[2]), int(found[3])


def lane_of(c: Context, op: Opcode) -> Number:
    if c.width != 32:
        raise NotCheckable(f"`{op.name}` needs a warp of 32 lanes, and this one has {c.width}")
    return Number(c.builder, specials.lane(c))


def from_lane(lane: Number, position: Number | int, type: ir.Type) -> Value:
    return lane.builder.from_lane(lane.value, position if isinstance(position, int) else position.value, type)


# --- Tiles of 16-bit elements, with an address for each row ---


def _tile_count(op: Opcode, registers: Operand) -> int:
    if [each.name for each in op.types] != ["b16"] or (count := op.choose(_COUNTS, 1)) != len(items(registers)):
        raise Mismatch("its registers do not fit its matrices")
    return count


def _row(c: Context, op: Opcode, operand: Operand) -> Value:
    address = c.address_for(op, operand)
    if not op.choose(SPACES, None):
        is_shared = Number(c.builder, c.builder.space_of(address)).equals(int(Space.SHARED))
        c.undefined_if((~is_shared).value, f"`{op.name}` is given an address that is not in shared memory")
    return address


def _halves(c: Context, words: Sequence[Value]) -> list[Value]:
    return [half for word in words for half in c.unpack(word, I16)]


@instruction("ldmatrix", _OF_TILES)
def _load_tiles(c: Context, op: Opcode, result: Operand, address: Operand) -> None:
    """The lane that gives a row's address is the one that reads it."""
    b, lane, count = c.builder, lane_of(c, op), _tile_count(op, result)
    type = I16 if op.has("trans") else I32
    b.exchange([], whole=True)
    if count == 4:
        row = c.load(_row(c, op, address), type, 128 // type.bits)
    else:
        row = variables = [b.variable(b.constant(type, 0)) for _ in range(128 // type.bits)]
        with b.when((lane < 8 * count).value):
            for variable, value in zip(variables, c.load(_row(c, op, address), type, len(row)), strict=True):
                b.assign(variable, value)
    b.exchange(row, whole=True)
    group, member = lane >> 2, lane & 3
    if op.has("trans"):
        words = [c.pack([from_lane(member * 2 + (8 * n + at), group, I16) for at in (0, 1)]) for n in range(count)]
    else:
        words = [from_lane(group + 8 * n, member, I32) for n in range(count)]
    c.write_all(result, words)


@instruction("stmatrix", _OF_TILES, results=0)
def _store_tiles(c: Context, op: Opcode, address: Operand, source: Operand) -> None:
    lane, count, words = lane_of(c, op), _tile_count(op, source), c.read_all(source, I32)
    c.builder.exchange(_halves(c, words) if op.has("trans") else words, whole=True)
    tile, row = lane >> 3, lane & 7
    with c.builder.when((tile < count).value):
        if op.has("trans"):
            values = [from_lane((row >> 1) + 4 * column, tile * 2 + (row & 1), I16) for column in range(8)]
        else:
            values = [from_lane(row * 4 + member, tile, I32) for member in range(4)]
        c.store(_row(c, op, address), values)
    c.builder.exchange([], whole=True)


@instruction("movmatrix", "sync aligned m8n8 trans")
def _transpose_tile(c: Context, op: Opcode, result: Operand, source: Operand) -> None:
    lane, _ = lane_of(c, op), _tile_count(op, result)
    c.builder.exchange(_halves(c, [c.read(source, I32)]), whole=True)
    first = (lane & 3) * 8 + (lane >> 3)
    c.write(result, c.pack([from_lane(first + 4 * at, lane >> 2 & 1, I16) for at in (0, 1)]))


# --- Whole matrices, with a stride ---


class _InMemory:
    """The parts of a matrix that this lane reads or writes, in the order of its fragment."""

    def __init__(self, c: Context, op: Opcode, address: Operand, stride: Operand | None, action: Action) -> None:
        (m, n, k), which, lane, bits = shape_of(op), mode(op, "a b c d"), lane_of(c, op), op.type.bits
        self.fragment = fragment = Fragment(op.type, *{"a": (m, k), "b": (n, k)}.get(which, (m, n)), which in "cd")
        is_along = (mode(op, "row col") == "row") != (which == "b")
        if bits < 8 and not is_along:
            raise Mismatch(f"{op.type.name} cannot have that layout")
        extent = fragment.length if is_along else fragment.lines
        start = Number(c.builder, c.address_for(op, address))
        pitch = (lane.like(extent) if stride is None else read(c, stride, I32)).to(I64) * bits >> 3
        c.builder.exchange([start.value, pitch.value], whole=True)
        first = [Number(c.builder, from_lane(lane.like(0), position, I64)) for position in (0, 1)]
        fault = "the lanes of a warp give `wmma` different addresses or strides"
        c.undefined_if((~(start.equals(first[0]) & pitch.equals(first[1]))).value, fault)
        # Only what both CUDA's guide and PTX's manual ask for, and no more than a tile beside this one can have.
        alignment = min(32 if op.type.scalar is F16 and which in "ab" else 4 * fragment.registers, extent * bits // 8)
        for at, unit in ((start, alignment), (start + pitch, min(alignment, 16))):
            c.builder.peek(at.value, I8, c.site(action, 1, unit)._replace(traits=Trait.OVERWRITES.value))

        line, along = (lane >> 2).to(I64), ((lane & 3) * fragment.run).to(I64)
        if is_along:
            own = start + line * pitch + (along * bits >> 3)
            self.addresses = [own + pitch * down + at * bits // 8 for down, at in fragment.tiles]
            self.type, self.count = fragment.word, fragment.run * bits // fragment.word.bits
        else:
            own, steps = start + along * pitch + line * (bits // 8), range(fragment.run)
            self.addresses = [own + pitch * (at + i) + down * bits // 8 for down, at in fragment.tiles for i in steps]
            self.type, self.count = fragment.word if bits >= 32 else INTEGERS[bits], 1
        self.site = c.site(action, self.type.size * self.count, 1)


@instruction("wmma.load", _OF_WMMA)
def _load_matrix(c: Context, op: Opcode, result: Operand, address: Operand, stride: Operand | None = None) -> None:
    parts = _InMemory(c, op, address, stride, Action.READ)
    values = [each for at in parts.addresses for each in c.load(at.value, parts.type, parts.count, parts.site)]
    c.builder.exchange([], whole=True)
    if (step := parts.fragment.word.bits // parts.type.bits) > 1:
        values = [c.pack(values[at : at + step]) for at in range(0, len(values), step)]
    c.write_all(result, values * (len(items(parts.fragment.fitting(result, repeats=True))) // len(values)))


@instruction("wmma.store", _OF_WMMA, results=0)
def _store_matrix(c: Context, op: Opcode, address: Operand, source: Operand, stride: Operand | None = None) -> None:
    parts = _InMemory(c, op, address, stride, Action.WRITE)
    values = parts.fragment.read(c, source)
    if parts.type is not parts.fragment.word:
        values = [each for word in values for each in c.unpack(word, parts.type)]
    for position, at in enumerate(parts.addresses):
        c.store(at.value, values[position * parts.count : (position + 1) * parts.count], parts.site)
    c.builder.exchange([], whole=True)
