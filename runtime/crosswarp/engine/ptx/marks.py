"""The instructions that `engine.nvptx` adds, for what C++ says and PTX does not. And a failed `assert`."""

from crosswarp.engine.ir import I8, I64, LARGEST_ACCESS, Access, Action, Constant, Trait, Value
from crosswarp.engine.ptx import libraries
from crosswarp.engine.ptx.context import Call, Context
from crosswarp.engine.ptx.syntax import Opcode, Operand
from crosswarp.engine.ptx.tables import external, instruction

_WIDEST = 16
"""No instruction of a GPU needs more alignment."""


@instruction("cw.add cw.sub cw.mul cw.dividend")
def _exact(c: Context, op: Opcode, result: Operand, a: Operand, b: Operand) -> None:
    c.write(result, c.builder.exact(op.modifiers[0], c.read(a, op.type.whole), c.read(b, op.type.whole)))


@instruction("cw.index", "write")
def _index(c: Context, op: Opcode, result: Operand, pointer: Operand, position: Operand, length: Operand) -> None:
    address, index, extent = c.read(pointer, I64), c.read(position, I64), c.constant(length)
    if not (isinstance(index, Constant) and index.bits < extent):
        address = c.builder.check_index(
            address, index, extent, c.site(Action.WRITE if op.has("write") else Action.READ)
        )
    c.write(result, address)


@instruction("cw.around")
def _around_field(c: Context, op: Opcode, result: Operand, pointer: Operand) -> None:
    """The other fields of the word then count as set."""
    site = c.site(Action.READ, op.type.whole.size, 1)._replace(traits=Trait.BLIND.value)
    c.write(result, c.builder.settled(*c.load(c.read(pointer, I64), op.type.whole, site=site)))


def _pieces(length: Value, alignment: int) -> int:
    """The size of each access."""
    if not isinstance(length, Constant):
        return 1
    return length.bits if length.bits <= LARGEST_ACCESS else min(length.bits & -length.bits, alignment, _WIDEST)


@instruction("cw.copy", "padded", results=0)
def _copy(c: Context, op: Opcode, to: Operand, source: Operand, size: Operand, *alignments: Operand) -> None:
    b, target, start, length = c.builder, c.read(to, I64), c.read(source, I64), c.read(size, I64)
    for_write, for_read = (min(c.constant(each), _WIDEST) for each in alignments)
    if not (piece := _pieces(length, min(for_write, for_read))):
        return
    is_whole = length == Constant(I64, piece)
    padded = Trait.OVERWRITES.value * (op.has("padded") and is_whole)
    read = c.site(Action.READ, piece, min(for_read, piece & -piece))._replace(traits=Trait.COPIES.value | padded)
    read = libraries.in_cub(read)
    write = c.site(Action.WRITE, piece, min(for_write, piece & -piece))._replace(traits=Trait.COPIES.value)
    if is_whole:
        b.move(target, start, Access(write, ()), Access(read, ()))
        return
    goes_down = b.compare("ult", b.op("sub", target, start), length)  # As memmove must, where they overlap.
    with b.loop(0, length, piece) as done:
        offset = b.select(goes_down, b.op("sub", b.op("sub", length, piece), done), done)
        b.move(b.op("add", target, offset), b.op("add", start, offset), Access(write, ()), Access(read, ()))


@instruction("cw.fill", results=0)
def _fill(c: Context, op: Opcode, to: Operand, value: Operand, size: Operand, aligned: Operand) -> None:
    b, target, length = c.builder, c.read(to, I64), c.read(size, I64)
    unit = min(length.bits & -length.bits, c.constant(aligned), 4) if isinstance(length, Constant) else 1
    if not unit:
        return
    word = c.pack([c.read(value, I8)] * unit)
    if isinstance(length, Constant) and length.bits <= 16 * unit:
        alignment = min(c.constant(aligned), _WIDEST, length.bits & -length.bits)
        c.store(target, [word] * (length.bits // unit), c.site(Action.WRITE, length.bits, alignment))
        return
    with b.loop(0, length, unit) as offset:
        c.store(b.op("add", target, offset), [word])


@instruction("cw.unreachable", "return", results=0)
def _unreachable(c: Context, op: Opcode) -> None:
    reason = (
        "the function ends without returning a value"
        if op.has("return")
        else "it was declared that no thread comes here"
    )
    c.builder.trap(reason, is_undefined=True)
    c.end_thread()


@external("__assertfail")
def _failed_assertion(c: Context, call: Call) -> None:
    c.builder.trap("the assertion fails")
    c.end_thread()
