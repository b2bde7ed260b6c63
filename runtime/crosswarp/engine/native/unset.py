"""Follow unset values to where they are used.

A register that may be unset gets a twin of 8 bits, which is 0 or the value's origin. Arithmetic and copies pass it on.
It is reported where the value decides a branch, forms an address or leaves the thread.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from crosswarp.engine.ir import (
    BOOL,
    I8,
    Action,
    Constant,
    Instruction,
    Origin,
    Program,
    Register,
    Site,
    Space,
    Trait,
    Type,
    Value,
)

_SET = Constant(I8, 0)
_LAST_ORIGIN = 255
_PASS_ON = frozenset({"copy", "op", "call", "cast", "select", "check_index", "ask"})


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
    twins = {register: Register(I8) for register in _maybe_unset(program)}
    for block in program.blocks if twins else ():
        follower = _Follower(twins, origins)
        for each in block.instructions:
            follower.add(each)
        block.instructions = follower.instructions
    return bool(twins)


def _maybe_unset(program: Program) -> set[Register]:
    users: dict[Value, list[Register]] = defaultdict(list)
    pending: list[Register] = []
    for block in program.blocks:
        for each in block.instructions:
            if each.op in _PASS_ON:
                for operand in each.operands:
                    users[operand] += each.results
            elif each.op in ("unset", "lane") or (each.op == "load" and may_be_private(program, each)):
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
    def __init__(self, twins: dict[Register, Register], origins: Origins) -> None:
        self.instructions: list[Instruction] = []
        self._twins, self._origins = twins, origins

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

    def add(self, each: Instruction) -> None:
        self._place, op, operands = each.place, each.op, each.operands
        if op in ("branch", "switch"):
            # Reductions compare with lanes that are not there, in lanes whose results they then drop.
            self._require(operands, least=int(Origin.ZERO_DIVISOR))
        elif op in ("load", "store", "peek", "commit", "lane"):
            self._require(operands[:1] * (op not in ("commit", "lane")) + operands[2:] * (op == "commit"))
        if op == "offer":
            each.detail, each.operands = len(operands), operands + tuple(map(self._twin, operands))
        if op in ("load", "lane") and each.results[0] in self._twins:
            each.results += tuple(self._twins[result] for result in each.results)
        elif each.results and each.results[0] in self._twins:
            origin = self._origin_of(each)
            self.instructions.append(each)
            self.instructions.append(Instruction("copy", (self._twins[each.results[0]],), (origin,), None, each.place))
            return
        self.instructions.append(each)
        if op == "store":
            for offset, value in zip(each.detail.offsets, operands[1:], strict=True):
                if value in self._twins:
                    self._effect(
                        "store_unset", (operands[0], self._twin(value)), (each.detail, offset, value.type.size)
                    )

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
