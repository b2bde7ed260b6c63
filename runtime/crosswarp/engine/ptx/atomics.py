"""`atom` and `red`."""

from functools import partial

from crosswarp.engine.builder import Builder, Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import F32, I128, Action, Space, Trait, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.formulas import flushed, mode
from crosswarp.engine.ptx.ordered import ORDERS, SCOPES, ordered_site
from crosswarp.engine.ptx.syntax import Opcode, Operand, Type
from crosswarp.engine.ptx.tables import instruction

_REDUCTIONS = "and or xor add inc dec min max"
_MODIFIERS = " ".join([*ORDERS, *SCOPES, _REDUCTIONS, "global shared shared::cta noftz L2::cache_hint v2 v4 v8"])


def combined(b: Builder, how: str, type: Type, old: Value, given: Value) -> Value:
    if type.scalar.is_float:
        return b.op({"add": "fadd", "min": "least", "max": "greatest"}[how], old, given)
    if how == "inc":
        return b.select(b.compare("uge", old, given), 0, b.op("add", old, 1))
    if how == "dec":
        wraps = b.op("or", b.compare("eq", old, 0), b.compare("ugt", old, given))
        return b.select(wraps, given, b.op("sub", old, 1))
    return b.op("us"[type.signed] + how if how in ("min", "max") else how, old, given)


def _updated(c: Context, op: Opcode, address: Value, old: Value, given: Value) -> Value:
    b, how, type = c.builder, mode(op, f"{_REDUCTIONS} exch"), op.type
    if how == "exch":
        return given
    if type.lanes > 1:
        lanes = map(partial(combined, b, how, type), c.unpack(old, type.scalar), c.unpack(given, type.scalar))
        return c.pack(list(lanes))
    exact = combined(b, how, type, old, given)
    if type.scalar is not F32:
        return exact
    total = flushed(flushed(Number(b, old)) + flushed(Number(b, given)))
    return b.select(b.compare("eq", b.space_of(address), int(Space.GLOBAL)), total.value, exact)


def _update(c: Context, op: Opcode, where: Operand, operand: Operand) -> list[Value]:
    """Each element of a vector is atomic on its own."""
    b, type, start, olds = c.builder, op.type.whole, c.address_for(op, where), []
    site = ordered_site(c, op, Action.ATOMIC_UPDATE, type.size, Trait.BLIND * (op.name == "red"))
    for position, given in enumerate(c.read_all(operand, type)):
        address = b.op("add", start, position * type.size)
        alignment = type.size * (1 if position else len(items(operand)))
        olds.append(old := b.peek(address, type, site._replace(alignment=alignment)))
        b.commit(address, old, _updated(c, op, address, old, given), site)
    return olds


def _swap(c: Context, op: Opcode, address: Value, wanted: Value, new: Value) -> Value:
    """One that fails only reads."""
    b = c.builder
    update, read = (ordered_site(c, op, each, new.type.size) for each in (Action.ATOMIC_UPDATE, Action.ATOMIC_READ))
    old = b.peek(address, new.type, update)
    matches = b.compare("eq", old, wanted)
    with b.when(matches):
        b.commit(address, old, new, update)
    with b.when(b.op("xor", matches, 1)):
        b.commit(address, old, old, read)
    return old


@instruction("atom", f"{_MODIFIERS} cas exch")
def _atomic(c: Context, op: Opcode, result: Operand, where: Operand, given: Operand, *rest: Operand) -> None:
    if (type := op.type.whole) is I128:
        raise NotCheckable("the checker does not run atomics of 128 bits")
    if not op.has("cas"):
        c.write_all(result, _update(c, op, where, given))
    elif type.is_float:
        raise Mismatch("it compares bits, and not floats")
    else:
        c.write(result, _swap(c, op, c.address_for(op, where), c.read(given, type), c.read(rest[0], type)))


@instruction("red", _MODIFIERS, results=0)
def _reduce(c: Context, op: Opcode, where: Operand, given: Operand, policy: Operand | None = None) -> None:
    _update(c, op, where, given)
