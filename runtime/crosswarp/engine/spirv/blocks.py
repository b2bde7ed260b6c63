"""OpenCL's operations among all the threads of a block."""

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Constant, Scope, Site, Space, Special, Storage, Trait, Value
from crosswarp.engine.spirv.builtins import block_threads
from crosswarp.engine.spirv.context import Context, Scalars
from crosswarp.engine.spirv.reductions import EXCLUSIVE, REDUCE, identity

_MOST_THREADS, _SLOT_BYTES = 4096, 8


class _Board:
    """A slot for each thread. They are atomic, because these operations must order none of the kernel's own memory."""

    def __init__(self, c: Context, given: Value) -> None:
        self._b, self._type = c.builder, given.type
        if "board" not in c.memo:
            storage = Storage("work-group function", Space.SHARED, _MOST_THREADS * _SLOT_BYTES, _SLOT_BYTES)
            c.memo["board"] = ir.address_of(c.builder.storage(storage))
        self._start = c.memo["board"]
        self.meet()
        self.put(c.builder.special(Special.FLAT_ID), given)
        self.meet()

    def meet(self) -> None:
        self._b.barrier(Site(Action.BARRIER, self._b.place, meets=Scope.BLOCK))

    def _peek(self, slot: Value, traits: int) -> tuple[Value, Value, Site]:
        b = self._b
        address = b.op("add", b.op("mul", b.convert(slot, ir.I64), _SLOT_BYTES), self._start)
        site = Site(Action.ATOMIC_WRITE, b.place, _SLOT_BYTES, traits=traits, scope=Scope.BLOCK)
        return address, b.peek(address, self._type, site), site

    def get(self, slot: Value) -> Value:
        return self._peek(slot, 0)[1]

    def put(self, slot: Value, new: Value) -> None:
        address, old, site = self._peek(slot, Trait.OVERWRITES.value)
        self._b.commit(address, old, new, site)


def combine(c: Context, op: str, how: int, given: Value) -> Value:
    b, board = c.builder, _Board(c, given)
    own, threads = b.special(Special.FLAT_ID), block_threads(b)
    with b.when(b.compare("eq", own, 0)), b.loop(1, threads) as slot:
        board.put(slot, b.op(op, board.get(b.op("sub", slot, 1)), board.get(slot)))
    board.meet()
    if how != EXCLUSIVE:
        return board.get(b.op("sub", threads, 1) if how == REDUCE else own)
    return b.select(b.compare("eq", own, 0), identity(b, op, given.type), board.get(b.op("usub.sat", own, 1)))


def broadcast(c: Context, given: Value, position: Scalars) -> Value:
    b, board = c.builder, _Board(c, given)
    slot: Value = Constant(ir.I32, 0)
    for axis in reversed(range(len(position))):
        slot = b.op("add", b.op("mul", slot, b.special(Special.BLOCK_SIZE, axis)), b.convert(position[axis], ir.I32))
    return board.get(slot)
