"""Barriers, fences and atomics."""

from collections.abc import Callable

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Constant, Scope, Site, Trait, Value
from crosswarp.engine.spirv import copies, semantics
from crosswarp.engine.spirv.context import Context, Scalars, effect, value
from crosswarp.engine.spirv.memory import PLAIN, checked_address
from crosswarp.engine.spirv.tables import is_used
from crosswarp.engine.spirv.types import Type

_UPDATES = {
    "IAdd": "add",
    "ISub": "sub",
    "SMin": "smin",
    "UMin": "umin",
    "SMax": "smax",
    "UMax": "umax",
    "And": "and",
    "Or": "or",
    "Xor": "xor",
    "IIncrement": "add",
    "IDecrement": "sub",
    "FAddEXT": "fadd",
    "FMinEXT": "minnum",
    "FMaxEXT": "maxnum",
}


@effect("ControlBarrier")
def _barrier(c: Context, execution: int, memory: int, bits: int) -> None:
    b, meets, scope = c.builder, min(semantics.scope(c, execution), Scope.BLOCK), semantics.scope(c, memory)
    acquires, releases = semantics.orders(c, bits)
    if meets is Scope.THREAD:
        return _fence(c, memory, bits)
    if not acquires | releases:  # It still passes on what earlier fences released.
        scope = meets
    traits = Trait.WHOLE.value * c.module.is_opencl
    site = Site(Action.BARRIER, b.place, traits=traits, scope=scope, meets=meets)
    b.barrier(site._replace(acquires=acquires, releases=releases))
    return copies.go_on(c)


@effect("MemoryBarrier")
def _fence(c: Context, memory: int, bits: int) -> None:
    for _ in semantics.each_case(c, memory, bits, names_spaces=True):
        b, scope, (acquires, releases) = c.builder, semantics.scope(c, memory), semantics.orders(c, bits)
        if acquires | releases and scope is not Scope.THREAD:
            b.program.uses_width |= scope is Scope.SUBGROUP
            b.fence(Site(Action.FENCE, b.place, scope=scope, acquires=acquires, releases=releases))


def _in_each_case(handler: Callable[..., Scalars]) -> Callable[..., Scalars]:
    """For an atomic with a result, whose scope and semantics may be variables."""

    def handle(c: Context, type: Type, pointer: int, *operands: int) -> Scalars:
        b, ids = c.builder, operands[: 2 + ("Compare" in c.op.name)]
        if all(isinstance(c.scalar(id), Constant) for id in ids):
            return handler(c, type, pointer, *operands)
        result = b.variable(Constant(type.scalars[0], 0))
        for _ in semantics.each_case(c, *ids):
            b.assign(result, *handler(c, type, pointer, *operands))
        return (result,)

    return handle


class _Atomic:
    def __init__(self, c: Context, action: Action, pointer: int, scope: int, bits: int, overwrites: bool = False):
        self._c, self._pointer = c, c.pointer(pointer)
        b, [type] = c.builder, self._pointer.pointee.scalars
        traits = semantics.traits(self._pointer, PLAIN) & Trait.ANY_SPACE.value | Trait.OVERWRITES.value * overwrites
        self._site = Site(action, b.place, type.size, type.size, traits, semantics.scope(c, scope))
        b.program.uses_width |= self._site.scope is Scope.SUBGROUP
        self._bits = bits
        self._address = checked_address(c, self._pointer, self._site)
        self.old = b.peek(self._address, type, self._site)

    def commit(self, new: Value, failure: int | None = None) -> Scalars:
        """An atomic always orders the space that it is in. `failure` has the semantics of one that stores nothing."""
        action = Action.ATOMIC_READ if failure else self._site.action
        acquires, releases = semantics.orders(self._c, failure or self._bits, semantics.spaces_of(self._pointer))
        acquires, releases = acquires * (action != Action.ATOMIC_WRITE), releases * (action != Action.ATOMIC_READ)
        site = self._site._replace(action=action, acquires=acquires, releases=releases)
        self._c.builder.commit(self._address, self.old, new, site)
        return (self.old,)


@value("AtomicLoad")
@_in_each_case
def _load(c: Context, type: Type, pointer: int, scope: int, bits: int) -> Scalars:
    atomic = _Atomic(c, Action.ATOMIC_READ, pointer, scope, bits)
    return atomic.commit(atomic.old)


@effect("AtomicStore", "AtomicFlagClear")
def _store(c: Context, pointer: int, scope: int, bits: int, new: int | None = None) -> None:
    stored = c.scalar(new) if new else Constant(ir.I32, 0)
    for _ in semantics.each_case(c, scope, bits):
        _Atomic(c, Action.ATOMIC_WRITE, pointer, scope, bits, True).commit(stored)


@value("AtomicExchange")
@_in_each_case
def _exchange(c: Context, type: Type, pointer: int, scope: int, bits: int, new: int) -> Scalars:
    return _Atomic(c, Action.ATOMIC_UPDATE, pointer, scope, bits, not is_used(c, c.op.words[1])).commit(c.scalar(new))


@value("AtomicFlagTestAndSet")
@_in_each_case
def _test_and_set(c: Context, type: Type, pointer: int, scope: int, bits: int) -> Scalars:
    [old] = _Atomic(c, Action.ATOMIC_UPDATE, pointer, scope, bits).commit(Constant(ir.I32, 1))
    return (c.builder.compare("ne", old, 0),)


@value(*(f"Atomic{name}" for name in _UPDATES))
@_in_each_case
def _update(c: Context, type: Type, pointer: int, scope: int, bits: int, operand: int | None = None) -> Scalars:
    op, other = _UPDATES[c.op.name.removeprefix("Atomic")], c.scalar(operand) if operand else 1
    atomic = _Atomic(c, Action.ATOMIC_UPDATE, pointer, scope, bits)
    return atomic.commit(c.builder.op(op, atomic.old, other))


@value("AtomicCompareExchange", "AtomicCompareExchangeWeak")
@_in_each_case
def _swap(c: Context, type: Type, pointer: int, scope: int, bits: int, failure: int, new: int, wanted: int) -> Scalars:
    b, atomic = c.builder, _Atomic(c, Action.ATOMIC_UPDATE, pointer, scope, bits)
    matches = b.compare("eq", b.to_bits(atomic.old), b.to_bits(c.scalar(wanted)))
    with b.when(matches):
        atomic.commit(c.scalar(new))
    with b.when(b.op("xor", matches, 1)):
        return atomic.commit(atomic.old, failure)
