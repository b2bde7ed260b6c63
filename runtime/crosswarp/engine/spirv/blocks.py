"""OpenCL's operations among all the threads of a block."""

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Constant, Scope, Site, Space, Special, Storage, Trait, Value
from crosswarp.engine.spirv.builtins import block_threads
from crosswarp.engine.spirv.context import Context, Scalars
from crosswarp.engine.spirv.reductions import EXCLUSIVE, REDUCE, identity

_MOST_THREADS, _SLOT_BYTES = 4096, 8


class Board:
    """Slots that a block shares. They are atomic, because their use must order none of the kernel's own memory."""

    def __init__(self, c: Context, slots: int) -> None:
        self._b, storages = c.builder, c.builder.program.storages
        if "board" not in c.memo:
            c.memo["board"] = c.builder.storage(Storage("work-group function", Space.SHARED, 0, _SLOT_BYTES))
        number = c.memo["board"]
        storages[number] = storages[number]._replace(size=max(storages[number].size, slots * _SLOT_BYTES))
        self._start = ir.address_of(number)

    def meet(self) -> None:
        self._b.barrier(Site(Action.BARRIER, self._b.place, meets=Scope.BLOCK))

    def _peek(self, slot: Value, type: ir.Type, traits: int) -> tuple[Value, Value, Site]:
        b = self._b
        address = b.op("add", b.op("mul", b.convert(slot, ir.I64), _SLOT_BYTES), self._start)
        site = Site(Action.ATOMIC_WRITE, b.place, _SLOT_BYTES, traits=traits, scope=Scope.BLOCK)
        return address, b.peek(address, type, site), site

    def get(self, slot: Value, type: ir.Type) -> Value:
        return self._peek(slot, type, 0)[1]

    def put(self, slot: Value, new: Value) -> None:
        address, old, site = self._peek(slot, new.type, Trait.OVERWRITES.value)
        self._b.commit(address, old, new, site)


def _posted(c: Context, given: Value) -> Board:
    """With a slot for each thread."""
    board = Board(c, _MOST_THREADS)
    board.meet()
    board.put(c.builder.thread_index(), given)
    board.meet()
    return board


def combine(c: Context, op: str, how: int, given: Value) -> Value:
    b, board, type = c.builder, _posted(c, given), given.type
    own, threads = b.thread_index(), block_threads(b)
    with b.when(b.compare("eq", own, 0)), b.loop(1, threads) as slot:
        board.put(slot, b.op(op, board.get(b.op("sub", slot, 1), type), board.get(slot, type)))
    board.meet()
    if how != EXCLUSIVE:
        return board.get(b.op("sub", threads, 1) if how == REDUCE else own, type)
    return b.select(b.compare("eq", own, 0), identity(b, op, type), board.get(b.op("usub.sat", own, 1), type))


def broadcast(c: Context, given: Value, position: Scalars) -> Value:
    b, board = c.builder, _posted(c, given)
    slot: Value = Constant(ir.I32, 0)
    for axis in reversed(range(len(position))):
        slot = b.op("add", b.op("mul", slot, b.special(Special.BLOCK_SIZE, axis)), b.convert(position[axis], ir.I32))
    return board.get(slot, given.type)
