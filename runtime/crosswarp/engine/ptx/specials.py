"""PTX's special registers. The emulated GPU has one multiprocessor, and each block is a cluster of its own."""

from collections.abc import Callable
from functools import partial
from typing import cast

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import I32, I64, Constant, Space, Special, Storage, Value, address_of
from crosswarp.engine.launch import GROUPS_SCRATCH, DynamicShared, GridBarrier
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.syntax import Number, opcode
from crosswarp.engine.ptx.tables import INSTRUCTIONS

RESERVED_SHARED = "%reserved_smem_offset_1"
_AXES = {
    "%tid": Special.LOCAL_ID,
    "%ntid": Special.BLOCK_SIZE,
    "%ctaid": Special.BLOCK_ID,
    "%nctaid": Special.GRID_SIZE,
}
_FIXED = {"%smid": 0, "%nsmid": 1, "%gridid": 1, "%nwarpid": 64}


def _width(c: Context) -> Value:
    c.builder.program.uses_width = True
    return Constant(I32, c.width)


def lane(c: Context) -> Value:
    return c.builder.op("urem", c.builder.special(Special.FLAT_ID), _width(c))


def _lane_mask(lowest: int, negates: bool, c: Context) -> Value:
    """The lanes below the running one, or with `lowest` 2 up to it."""
    b = c.builder
    below = b.op("sub", b.op("shl", lowest, b.convert(lane(c), I64)), 1)
    return b.op("xor", below, (1 << c.width) - 1) if negates else below


def _dynamic_shared_bytes(c: Context) -> Value:
    storages = c.builder.program.storages
    number = next((number for number, each in enumerate(storages) if each.slot == DynamicShared()), 0)
    return c.builder.bytes_from(Constant(I64, address_of(number)))


def _clock(c: Context) -> Value:
    """Each thread's own, which moves only when it is read. That is enough for a delay to end."""
    c.builder.assign(c.clock, c.builder.op("add", c.clock, 1000))
    return c.builder.variable(c.clock)


def _grid_workspace(shift: int, c: Context) -> Value:
    """Half the address of the two words that a cooperative launch gives `this_grid().sync()`."""
    if _grid_workspace not in c.kept:
        c.kept[_grid_workspace] = c.builder.storage(
            Storage("the grid's barrier", Space.GLOBAL, 8, 4, bytes(8), GridBarrier())
        )
    return c.builder.constant(I32, address_of(cast(int, c.kept[_grid_workspace])) >> shift)


def reserve_shared(c: Context, is_cleared: bool) -> None:
    """The shared memory that a driver keeps for cooperative groups. It starts with barriers, which must be zero."""
    b = c.builder
    start = Constant(I64, address_of(b.storage(Storage(GROUPS_SCRATCH, Space.SHARED, 288, 4))))
    c.kept[RESERVED_SHARED] = start
    if is_cleared:
        with b.when(b.compare("eq", b.special(Special.FLAT_ID), 0)):
            for offset in range(0, 32, 16):
                c.store(b.op("add", start, offset), [Constant(I32, 0)] * 4)
        INSTRUCTIONS["bar.sync"].run(c, opcode("bar.sync"), Number(0))


REGISTERS: dict[str, Callable[[Context], Value]] = {
    "WARP_SZ": _width,
    "%laneid": lane,
    "%warpid": lambda c: c.builder.op("udiv", c.builder.special(Special.FLAT_ID), _width(c)),
    "%lanemask_eq": lambda c: c.builder.op("shl", 1, c.builder.convert(lane(c), I64)),
    "%lanemask_lt": partial(_lane_mask, 1, False),
    "%lanemask_le": partial(_lane_mask, 2, False),
    "%lanemask_ge": partial(_lane_mask, 1, True),
    "%lanemask_gt": partial(_lane_mask, 2, True),
    "%envreg1": partial(_grid_workspace, 32),
    "%envreg2": partial(_grid_workspace, 0),
    RESERVED_SHARED: lambda c: c.to_window(cast(Value, c.kept[RESERVED_SHARED])),
    "%dynamic_smem_size": _dynamic_shared_bytes,
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), _clock),
}


def read(c: Context, name: str) -> Value:
    stem, _, axis = name.partition(".")
    if stem in _AXES and axis in ("x", "y", "z"):
        return c.builder.special(_AXES[stem], "xyz".index(axis))
    if name in _FIXED:
        return Constant(I32, _FIXED[name])
    if name in REGISTERS:
        return REGISTERS[name](c)
    if "cluster" in name:
        raise NotCheckable(f"the checker does not run clusters, and the kernel reads `{name}`")
    if name.startswith(("%pm", "%envreg", "%clock", "%globaltimer", "%current_graph")) or "smem" in name:
        raise NotCheckable(f"the checker has no special register `{name}`")
    raise Mismatch(f"`{name}` is not declared")
