"""The built-in variables. Each load works them out afresh, so that no thread has to keep them while it waits."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Special, Value
from crosswarp.engine.spirv.context import Context, Scalars


def lane(b: Builder) -> Value:
    return b.op("and", b.special(Special.FLAT_ID), b.op("sub", b.special(Special.WIDTH), 1))


def block_threads(b: Builder) -> Value:
    return reduce(partial(b.op, "mul"), _axes(b, Special.BLOCK_SIZE))


def words(b: Builder, mask: Value) -> Scalars:
    """A mask of 128 lanes, as SPIR-V holds it."""
    return tuple(b.convert(b.op("lshr", mask, shift), ir.I32) for shift in range(0, 128, 32))


def lanes_through(b: Builder, last: Value) -> Value:
    return b.op("lshr", -1, b.op("sub", 127, b.convert(last, ir.I128)))


def all_lanes(b: Builder) -> Value:
    return lanes_through(b, b.op("sub", b.special(Special.WIDTH), 1))


def _axes(b: Builder, which: Special, type: ir.Type = ir.I32) -> list[Value]:
    return [b.convert(b.special(which, axis), type) for axis in range(3)]


def _global_ids(b: Builder, type: ir.Type) -> list[Value]:
    parts = (_axes(b, which, type) for which in (Special.BLOCK_ID, Special.BLOCK_SIZE, Special.LOCAL_ID))
    return [b.op("add", b.op("mul", block, size), own) for block, size, own in zip(*parts, strict=True)]


def _offset_global_ids(b: Builder, type: ir.Type) -> list[Value]:
    return list(map(partial(b.op, "add"), _global_ids(b, type), _axes(b, Special.OFFSET, type)))


def _global_sizes(b: Builder, type: ir.Type) -> list[Value]:
    return list(map(partial(b.op, "mul"), _axes(b, Special.GRID_SIZE, type), _axes(b, Special.BLOCK_SIZE, type)))


def _global_flat_id(b: Builder, type: ir.Type) -> list[Value]:
    (x, y, z), (columns, rows, _) = _global_ids(b, type), _global_sizes(b, type)
    return [b.op("add", b.op("mul", b.op("add", b.op("mul", z, rows), y), columns), x)]


def _subgroups_in(b: Builder, threads: Value) -> Value:
    return b.op("lshr", threads, b.op("cttz", b.special(Special.WIDTH)))


def _subgroups(b: Builder, type: ir.Type) -> list[Value]:
    return [b.op("add", _subgroups_in(b, b.op("sub", block_threads(b), 1)), 1)]


def _lanes_present(b: Builder, type: ir.Type) -> list[Value]:
    first = b.op("sub", b.special(Special.FLAT_ID), lane(b))
    return [b.op("umin", b.special(Special.WIDTH), b.op("sub", block_threads(b), first))]


def _mask(number: int, b: Builder, type: ir.Type) -> Scalars:
    through, every = lanes_through(b, lane(b)), all_lanes(b)
    below = b.op("lshr", through, 1)
    masks = b.op("xor", through, below), b.op("xor", every, below), b.op("xor", every, through), through, below
    return words(b, masks[number])


_Maker = Callable[[Builder, ir.Type], Sequence[Value]]
_AXES = {
    24: Special.GRID_SIZE,
    25: Special.BLOCK_SIZE,
    26: Special.BLOCK_ID,
    27: Special.LOCAL_ID,
    32: Special.BLOCK_SIZE,
    33: Special.OFFSET,
}
_NUMBERS = {30: Special.DIMENSIONS, 36: Special.WIDTH, 37: Special.WIDTH}
_MAKERS: dict[int, _Maker] = {
    **{number: partial(lambda which, b, type: _axes(b, which), which) for number, which in _AXES.items()},
    **{number: partial(lambda which, b, type: [b.special(which)], which) for number, which in _NUMBERS.items()},
    28: _global_ids,
    29: lambda b, type: [b.thread_index()],
    31: _global_sizes,
    34: _global_flat_id,
    38: _subgroups,
    39: _subgroups,
    40: lambda b, type: [_subgroups_in(b, b.special(Special.FLAT_ID))],
    41: lambda b, type: [lane(b)],
    4438: lambda b, type: [b.constant(type, 0)],  # The device's index.
    **{4416 + number: partial(_mask, number) for number in range(5)},  # Equal, not below, above, not above, below.
}
_OF_OPENCL: dict[int, _Maker] = {28: _offset_global_ids, 36: _lanes_present}
"""It has a global offset, and counts only the lanes that a last subgroup has."""


def built_in(c: Context, number: int, type: ir.Type) -> list[Value]:
    if number not in _MAKERS:
        raise NotCheckable(f"the checker does not have built-in variable {number} of SPIR-V")
    make = (_OF_OPENCL if c.module.is_opencl and number in _OF_OPENCL else _MAKERS)[number]
    return [c.builder.convert(each, type) for each in make(c.builder, type)]
