"""Moves, plain loads and stores, and addresses."""

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BOOL, I32, I64, INTEGERS, STORAGE_SHIFT, Action, Constant, Space, Value
from crosswarp.engine.ptx import libraries, ordered
from crosswarp.engine.ptx.context import SPACES, Context, items
from crosswarp.engine.ptx.syntax import Address, Opcode, Operand, Symbol, Variable, Vector
from crosswarp.engine.ptx.tables import instruction

_LANES = {"v2": 2, "v4": 4, "v8": 8}
_HINTS = (
    "weak nc ca cg cs lu cv wb wt param::entry param::func L1::evict_normal L1::evict_unchanged L1::evict_first "
    "L1::evict_last L1::no_allocate L2::evict_normal L2::evict_first L2::evict_last L2::cache_hint "
    "L2::64B L2::128B L2::256B"
)
_MODIFIERS = " ".join([*SPACES, *_LANES, _HINTS, ordered.MODIFIERS])


@instruction("mov", " ".join(_LANES))
def _move(c: Context, op: Opcode, result: Operand, source: Operand) -> None:
    type, results, sources = op.type.whole, items(result), items(source)
    if len(results) == len(sources):
        c.write_all(result, c.read_all(source, type))
    elif isinstance(source, Vector) and len(results) == 1:
        c.write(result, c.pack(c.read_all(source, INTEGERS[type.bits // len(sources)])))
    else:
        c.write_all(result, c.unpack(c.read(source, type), INTEGERS[type.bits // len(results)]))


def _parameter(c: Context, address: Operand) -> Variable | None:
    """That of a call, which is not in memory."""
    named = address.base.target if isinstance(address, Address) and isinstance(address.base, Symbol) else None
    return named if isinstance(named, Variable) and c.frame.holds(named) else None


def _count(op: Opcode, values: Operand) -> int:
    if (count := op.choose(_LANES, 1)) != len(items(values)) or op.type.scalar is BOOL:
        raise Mismatch(f"it does not move {len(items(values))} of {op.type.name}")
    return count


@instruction("ld ldu", _MODIFIERS)
def _load(c: Context, op: Opcode, result: Operand, address: Address, policy: Operand | None = None) -> None:
    type, count = op.type.whole, _count(op, result)
    if parameter := _parameter(c, address):
        values = [c.frame.load(parameter, address.offset + lane * type.size, type) for lane in range(count)]
    elif not ordered.ORDERED.isdisjoint(op.modifiers):
        values = list(ordered.ordered_load(c, op, c.address_for(op, address), type, count))
    else:
        site = libraries.as_meant(c.site(Action.READ, type.size * count))
        values = list(c.load(c.address_for(op, address), type, count, site))
    c.write_all(result, values, op.type.signed)


@instruction("st", _MODIFIERS, results=0)
def _store(c: Context, op: Opcode, address: Address, source: Operand, policy: Operand | None = None) -> None:
    type, _ = op.type.whole, _count(op, source)
    values = c.read_all(source, type)
    if parameter := _parameter(c, address):
        for lane, value in enumerate(values):
            c.frame.store(parameter, address.offset + lane * type.size, value)
    elif not ordered.ORDERED.isdisjoint(op.modifiers):
        ordered.ordered_store(c, op, c.address_for(op, address), values)
    else:
        c.store(c.address_for(op, address), values)


@instruction("cvta", " ".join([*SPACES, "to param::entry"]))
def _convert_address(c: Context, op: Opcode, result: Operand, source: Operand) -> None:
    if op.choose(SPACES, None) not in c.short_spaces:
        address = c.read(source, I64)
    elif op.has("to"):
        address = c.to_window(c.read(source, I64))
    else:
        address = c.from_window(c.read(source, I32))
    c.write(result, c.builder.convert(address, op.type.whole))


@instruction("isspacep", " ".join(SPACES))
def _is_in_space(c: Context, op: Opcode, result: Operand, source: Operand) -> None:
    """Constants and parameters count as global memory, and as nothing else."""
    b, address = c.builder, c.read(source, I64)
    wanted = {"global": Space.GLOBAL, "local": Space.PRIVATE, "shared": Space.SHARED}.get(op.choose(SPACES, ""))
    space: Value
    if isinstance(address, Constant) and address.bits >> STORAGE_SHIFT < len(b.program.storages):
        space = Constant(I64, int(b.program.storages[address.bits >> STORAGE_SHIFT].space))
    else:
        space = b.space_of(address)
    c.write(result, Constant(BOOL, 0) if wanted is None else b.compare("eq", space, int(wanted)))
