"""Barriers in shared memory. Each is a word of 64 bits, which atomics update and a waiting thread polls."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from crosswarp.engine.ir import BOOL, I32, I64, Action, Constant, Scope, Site, Space, Trait, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import SHARED, SPACES, Context
from crosswarp.engine.ptx.ordered import ALL_MEMORY, ORDERS
from crosswarp.engine.ptx.syntax import Opcode, Operand
from crosswarp.engine.ptx.tables import instruction

_MODIFIERS = " ".join([*SHARED, "relaxed cta cluster"])
_LARGEST = 2**20 - 1
_EXPECTED, _TRANSACTIONS, _VALID, _PHASE = 20, 40, 62, 63
"""Where the fields start. The pending count is the lowest, and that of transactions has 22 bits and wraps around."""


@dataclass
class _State:
    pending: Number
    expected: Number
    transactions: Number
    phase: Number

    @staticmethod
    def of(word: Number) -> "_State":
        fields = (word.op("lshr", start) for start in (0, _EXPECTED, _TRANSACTIONS, _PHASE))
        return _State(*(field & ones for field, ones in zip(fields, (_LARGEST, _LARGEST, 2**22 - 1, 1), strict=True)))

    def word(self) -> Value:
        transactions = (self.transactions & 2**22 - 1).op("shl", _TRANSACTIONS)
        counts = self.pending & _LARGEST | (self.expected & _LARGEST).op("shl", _EXPECTED) | transactions
        return (counts | 1 << _VALID | self.phase.op("shl", _PHASE)).value


def _address(c: Context, op: Opcode, where: Operand) -> Value:
    b, address = c.builder, c.address(where, space := op.choose(SPACES, None))
    if not space:
        c.undefined_if(b.compare("ne", b.space_of(address), int(Space.SHARED)), "an mbarrier must be in shared memory")
    return address


def _site(c: Context, action: Action, traits: int = 0) -> Site:
    return c.site(action, 8)._replace(scope=Scope.BLOCK, traits=int(traits))


def _peek(c: Context, address: Value, site: Site) -> Number:
    word = Number(c.builder, c.builder.peek(address, I64, site))
    with c.builder.when((word & 1 << _VALID).equals(0).value):
        c.builder.commit(address, word.value, word.value, _site(c, Action.ATOMIC_READ))  # It races with a late `init`.
        c.builder.trap("the mbarrier has not been initialized, or has been invalidated", is_undefined=True)
    return word


def _count(c: Context, given: Operand, least: int = 0) -> Number:
    count = Number(c.builder, c.builder.convert(c.read(given, I32), I64))
    c.undefined_if(((count < least) | (count > _LARGEST)).value, f"an mbarrier's count must be {least} to {_LARGEST}")
    return count


@contextmanager
def _updating(c: Context, op: Opcode, where: Operand, releases: int = 0, traits: int = 0) -> Iterator[_State]:
    """The caller changes the counts. If both are then 0, the phase ends."""
    b, address = c.builder, _address(c, op, where)
    site = _site(c, Action.ATOMIC_UPDATE, Trait.GATHERS | Trait.BLIND | traits)._replace(releases=releases)
    old = _peek(c, address, site)
    yield (state := _State.of(old))
    c.undefined_if((state.pending < 0).value, "more threads arrive at the mbarrier than it expects")
    ends = (state.pending | state.transactions & 2**22 - 1).equals(0)
    with b.when(ends.value):
        if op.has("noComplete"):
            b.trap("an arrival with `noComplete` ends the mbarrier's phase", is_undefined=True)
        following = replace(state, pending=state.expected, phase=state.phase + 1)
        b.commit(address, old.value, following.word(), site._replace(traits=site.traits | Trait.COMPLETES.value))
    with b.when((~ends).value):
        b.commit(address, old.value, state.word(), site)


@instruction("mbarrier.init", " ".join(SHARED), results=0)
def _initialize(c: Context, op: Opcode, where: Operand, given: Operand) -> None:
    count = _count(c, given, least=1)
    c.store(_address(c, op, where), [_State(count, count, count.like(0), count.like(0)).word()])


@instruction("mbarrier.inval", " ".join(SHARED), results=0)
def _invalidate(c: Context, op: Opcode, where: Operand) -> None:
    address, site = _address(c, op, where), _site(c, Action.ATOMIC_WRITE)
    c.builder.commit(address, _peek(c, address, site).value, Constant(I64, 0), site)


@instruction("mbarrier.arrive mbarrier.arrive_drop", f"{_MODIFIERS} release expect_tx noComplete")
def _arrive(c: Context, op: Opcode, token: Operand, where: Operand, given: Operand | None = None) -> None:
    count: Number | int = 1 if given is None or op.has("expect_tx") else _count(c, given, least=1)
    with _updating(c, op, where, op.choose(ORDERS, ORDERS["release"])[1]) as state:
        before = state.word()
        if given is not None and op.has("expect_tx"):
            state.transactions += _count(c, given)
        if op.has("arrive_drop"):
            state.expected -= count
        state.pending -= count
    c.write(token, before)


@instruction("mbarrier.expect_tx mbarrier.complete_tx", _MODIFIERS, results=0)
def _count_transactions(c: Context, op: Opcode, where: Operand, given: Operand) -> None:
    with _updating(c, op, where) as state:
        state.transactions += _count(c, given) * (1 if op.has("expect_tx") else -1)


@instruction("cp.async.mbarrier.arrive", "noinc shared shared::cta", results=0)
def _arrive_after_copies(c: Context, op: Opcode, where: Operand) -> None:
    with _updating(c, op, where, ALL_MEMORY, Trait.BACKGROUND) as state:
        state.pending -= op.has("noinc")


@instruction("mbarrier.test_wait mbarrier.try_wait", f"{_MODIFIERS} acquire parity")
def _test(c: Context, op: Opcode, result: Operand, where: Operand, given: Operand, time: Operand | None = None) -> None:
    """Only a test that succeeds acquires anything."""
    b, address, site = c.builder, _address(c, op, where), _site(c, Action.ATOMIC_READ)
    word = _peek(c, address, site)
    phase = b.convert(c.read(given, I32) if op.has("parity") else b.op("lshr", c.read(given, I64), _PHASE), BOOL)
    has_ended = b.op("xor", phase, (word < 0).value)
    with b.when(has_ended):
        b.commit(address, word.value, word.value, site._replace(acquires=op.choose(ORDERS, ORDERS["acquire"])[0]))
    with b.when(b.op("xor", has_ended, 1)):
        b.commit(address, word.value, word.value, site._replace(traits=Trait.BLIND.value))
    c.write(result, has_ended)


@instruction("mbarrier.pending_count")
def _pending_count(c: Context, op: Opcode, result: Operand, token: Operand) -> None:
    c.write(result, c.builder.convert(c.builder.op("and", c.read(token, I64), _LARGEST), I32))
