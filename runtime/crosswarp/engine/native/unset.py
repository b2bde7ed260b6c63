"""Follow unset values to where they are used.

A register that may be unset gets a twin of 8 bits, which is 0 or the value's origin. Arithmetic and copies pass it on.
It is reported where the value decides a branch, forms an address or leaves the thread.

Reductions compare with lanes that are not there, in lanes whose results they then drop. So a branch on such a value is
reported only if an arm stores to a buffer or with an atomic. Otherwise the numbers that its arms assign become unset.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

from crosswarp.engine.ir import (
    BOOL,
    I8,
    Access,
    Action,
    Block,
    Constant,
    Instruction,
    Origin,
    Place,
    Program,
    Register,
    Site,
    Space,
    Trait,
    Type,
    Value,
)
from crosswarp.engine.native.arms import arms_of
from crosswarp.engine.native.liveness import analyze

_SET, _AFTER_LANES = Constant(I8, 0), Constant(I8, int(Origin.ZERO_DIVISOR))
_LAST_ORIGIN = 255
_PASS_ON = frozenset({"copy", "op", "call", "cast", "exact", "select", "check_index", "ask"})


class Origins:
    """Numbers the variables. Those that are too many share the last number, which has no name."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def number(self, origin: Origin | str) -> int:
        if not isinstance(origin, str):
            return int(origin)
        following = max(Origin) + 1 + len(self.names)
        return self.names.setdefault(origin, following) if following < _LAST_ORIGIN else self.names.get(origin, 255)


def follow_unset(program: Program, origins: Origins) -> bool:
    """Gives whether any value can be unset."""
    choices = _choices(program)
    twins = {register: Register(I8) for register in _reached(program, choices, _may_give_unset)}
    meetings = defaultdict(list)
    for choice in choices.values():
        meetings[choice.meeting].append(choice)
    for block in program.blocks if twins else ():
        follower = _Follower(twins, origins, block.instructions[0].place, choices.get(block))
        for choice in meetings[block]:
            follower.after(choice)
        for each in block.instructions:
            follower.add(each)
        block.instructions = follower.instructions
    return bool(twins)


class _Choice(NamedTuple):
    """A branch on a value that may come from another lane."""

    meeting: Block
    assigned: list[Register]
    stores: bool
    origin: Register
    """Of the condition, between the branch and the meeting. Elsewhere it is 0."""


def _choices(program: Program) -> dict[Block, _Choice]:
    from_lanes, found = _reached(program, {}, lambda _, each: each.op == "lane"), {}
    liveness = analyze(program) if from_lanes else None
    for block in program.blocks:
        last = block.instructions[-1]
        if liveness and last.op == "branch" and last.operands[0] in from_lanes and (arms := arms_of(block)):
            within, live = [each for arm in arms.blocks for each in arm.instructions], liveness.at_start[arms.meeting]
            # A truth value may be half of an `&&`, which the other half settles.
            assigned = [
                r for each in within for r in each.results if r.type is not BOOL and live & liveness.bits.get(r, 0)
            ]
            stores = any(_stores_to_buffer(program, each) for each in within)
            found[block] = _Choice(arms.meeting, list(dict.fromkeys(assigned)), stores, Register(I8))
    return found


def _stores_to_buffer(program: Program, each: Instruction) -> bool:
    if each.op == "commit":
        return each.detail.action is not Action.ATOMIC_READ
    if each.op == "move":
        return program.storages[each.detail[0].storage].space is Space.GLOBAL
    if each.op != "store" or may_be_private(program, each):
        return False
    return program.storages[each.detail.storage].space is not Space.SHARED


def _may_give_unset(program: Program, each: Instruction) -> bool:
    if each.op == "load":
        return may_be_private(program, each) or bool(each.detail.site.traits & Trait.COPIES)
    return each.op in ("unset", "lane")


def _reached(
    program: Program, choices: dict[Block, _Choice], is_source: Callable[[Program, Instruction], bool]
) -> set[Register]:
    users: dict[Value, list[Register]] = defaultdict(list)
    for block, choice in choices.items():
        users[block.instructions[-1].operands[0]] += choice.assigned
    pending: list[Register] = []
    for block in program.blocks:
        for each in block.instructions:
            if each.op in _PASS_ON:
                for operand in each.operands:
                    users[operand] += each.results
            elif is_source(program, each):
                pending += each.results
    found = set()
    while pending:
        if (register := pending.pop()) not in found:
            found.add(register)
            pending += users.get(register, ())
    return found


def may_be_private(program: Program, access: Instruction) -> bool:
    site, _, storage = access.detail
    return bool(site.traits & Trait.ANY_SPACE) or program.storages[storage].space is Space.PRIVATE


class _Follower:
    def __init__(self, twins: dict[Register, Register], origins: Origins, place: Place, choice: _Choice | None) -> None:
        """`choice` is that of the branch that ends the block."""
        self.instructions: list[Instruction] = []
        self._twins, self._origins, self._place, self._choice = twins, origins, place, choice

    def _twin(self, value: Value) -> Value:
        return self._twins.get(value, _SET)  # type: ignore[arg-type]

    def _emit(self, op: str, type: Type, operands: tuple[Value, ...], detail: object = None) -> Register:
        self.instructions.append(Instruction(op, (result := Register(type),), operands, detail, self._place))
        return result

    def _effect(self, op: str, operands: tuple[Value, ...], detail: object) -> None:
        self.instructions.append(Instruction(op, (), operands, detail, self._place))

    def _any(self, twins: Iterable[Value]) -> Value:
        distinct = [twin for twin in dict.fromkeys(twins) if twin is not _SET]
        return reduce(lambda a, b: self._emit("call", I8, (a, b), "llvm.umax.i8"), distinct) if distinct else _SET

    def _require(self, values: Iterable[Value], least: int = 1) -> None:
        if (twin := self._any(map(self._twin, values))) is not _SET:
            self._effect("require", (twin, Constant(I8, least)), Site(Action.USE, self._place))

    def _assign(self, register: Register, value: Value) -> None:
        self.instructions.append(Instruction("copy", (register,), (value,), None, self._place))

    def after(self, choice: _Choice) -> None:
        for register in choice.assigned:
            self._assign(self._twins[register], self._any([self._twins[register], choice.origin]))
        self._assign(choice.origin, _SET)

    def _branch(self, condition: Value) -> None:
        self._require([condition], least=1 if self._choice and self._choice.stores else _AFTER_LANES.bits)
        if self._choice and not self._choice.stores:
            twin = self._twin(condition)
            is_of_lane = self._emit("op", BOOL, (twin, _AFTER_LANES), "icmp ult")
            self._assign(self._choice.origin, self._emit("select", I8, (is_of_lane, twin, _SET)))

    def add(self, each: Instruction) -> None:
        self._place, op, operands = each.place, each.op, each.operands
        if op in ("branch", "switch"):
            self._branch(operands[0])
        elif op == "move":
            self._require(operands)
        elif op in ("load", "store", "peek", "commit", "lane"):
            self._require(operands[:1] * (op not in ("commit", "lane")) + operands[2:] * (op == "commit"))
        if op == "offer":
            each.detail, each.operands = len(operands), operands + tuple(map(self._twin, operands))
        if op in ("load", "lane") and not self._twins.keys().isdisjoint(each.results):
            each.results += tuple(self._twins.get(result) or Register(I8) for result in each.results)
        elif each.results and each.results[0] in self._twins:
            origin = self._origin_of(each)
            self.instructions.append(each)
            self._assign(self._twins[each.results[0]], origin)
            return
        self.instructions.append(each)
        if op == "store":
            for offset, value in zip(each.detail.offsets, operands[1:], strict=True):
                if value in self._twins:
                    self._effect(
                        "store_unset", (operands[0], self._twin(value)), (each.detail, offset, value.type.size)
                    )
            if each.detail.site.traits & Trait.COPIES and self._twins.keys() >= set(operands[1:]):
                self._store_nothing_set(each)

    def _store_nothing_set(self, store: Instruction) -> None:
        """An aggregate may go to a buffer with unset members, but not with nothing else."""
        (site, offsets, storage), (address, *values) = store.detail, store.operands
        twin = reduce(lambda a, b: self._emit("call", I8, (a, b), "llvm.umin.i8"), map(self._twin, values))
        strict = Access(site._replace(traits=site.traits & ~Trait.COPIES.value), offsets, storage)
        self._effect("store_unset", (address, twin), (strict, offsets[0], 1))

    def _origin_of(self, each: Instruction) -> Value:
        if each.op == "unset":
            return Constant(I8, self._origins.number(each.detail))
        twins = [self._twin(operand) for operand in each.operands]
        if each.op == "select":
            same = twins[1] is twins[2]
            return self._any([twins[0], twins[1] if same else self._emit("select", I8, (each.operands[0], *twins[1:]))])
        origin = self._any(twins)
        if origin is not _SET and each.op == "op" and each.detail in ("and", "or", "mul"):
            # One operand that is set can settle the result alone.
            type = each.results[0].type
            settling = Constant(type, (1 << type.bits) - 1 if each.detail == "or" else 0)
            for operand, twin, other in zip(each.operands, twins, twins[::-1], strict=True):
                if other is not _SET and (isinstance(operand, Register) or operand == settling):
                    settles = self._emit("op", BOOL, (operand, settling), "icmp eq")
                    origin = self._emit("select", I8, (settles, twin, origin))
        return origin
