"""Find where the addresses of a program come from, if its instruction set does not say.

It matters most for a thread's own variables. An access that is known to reach one is cheap, and so is one that is
known to reach none.
"""

from collections.abc import Iterator

from crosswarp.engine.ir import (
    I64,
    STORAGE_SHIFT,
    Access,
    Action,
    Constant,
    Instruction,
    Program,
    Site,
    Space,
    Trait,
    Value,
)

_ELSEWHERE, _ANYWHERE = 0, -1
"""In place of a storage: not in a thread's variables, or perhaps in any."""
_HANDING_ON = ("store", "offer")


def trace_addresses(program: Program) -> None:
    tracer = _Tracer(program)
    instructions = [each for block in program.blocks for each in block.instructions]
    followed = [e for e in instructions if e.op in _HANDING_ON or any(result.type is I64 for result in e.results)]
    while sum(map(tracer.follow, followed)):
        pass
    for each in instructions:
        if each.op in ("load", "store"):
            each.detail = tracer.placed(each.detail, each.operands[0])
        elif each.op == "move":
            each.detail = tuple(map(tracer.placed, each.detail, each.operands))
        elif each.op == "peek" and tracer.may_be_private(tracer.source(each.operands[0])):
            each.detail = each.detail._replace(traits=each.detail.traits | Trait.ANY_SPACE.value)
    if any(each.is_constant for each in program.storages):
        for block in program.blocks:
            block.instructions = [part for each in block.instructions for part in _guarded(program, tracer, each)]


def _guarded(program: Program, tracer: "_Tracer", each: Instruction) -> Iterator[Instruction]:
    is_write = each.op in ("store", "move") or (each.op == "commit" and each.detail.action is not Action.ATOMIC_READ)
    if is_write and (storage := program.storages[max(0, tracer.source(each.operands[0]))]).is_constant:
        note = f"it writes to `{storage.name}`, which is in constant memory"
        yield Instruction("trap", (), (), Site(Action.USE, each.place, note=note, is_undefined=True), each.place)
    yield each


class _Tracer:
    def __init__(self, program: Program) -> None:
        self._storages = program.storages
        self._sources: dict[Value, int] = {}
        self._leaks = False
        """Whether the address of a thread's variable is ever put in memory."""

    def source(self, value: Value) -> int:
        if isinstance(value, Constant):
            number = value.bits >> STORAGE_SHIFT
            return number if number < len(self._storages) else _ELSEWHERE
        return self._sources.get(value, _ELSEWHERE)

    def may_be_private(self, source: int) -> bool:
        return source == _ANYWHERE or self._storages[source].space is Space.PRIVATE

    def _either(self, a: int, b: int) -> int:
        return a if a == b else _ANYWHERE if self.may_be_private(a) or self.may_be_private(b) else _ELSEWHERE

    def follow(self, each: Instruction) -> bool:
        """Gives whether it learnt anything."""
        if each.op in _HANDING_ON:
            values, before = each.operands[each.op == "store" :], self._leaks
            self._leaks |= any(self.may_be_private(self.source(value)) for value in values)
            return self._leaks != before
        if each.op == "unset":
            return False
        source, changed = self._source_of(each), False
        for result in (result for result in each.results if result.type is I64):
            known = self._sources.get(result)
            self._sources[result] = source if known is None else self._either(known, source)
            changed |= self._sources[result] != known
        return changed

    def _source_of(self, each: Instruction) -> int:
        sources = [self.source(value) for value in each.operands]
        if each.op in ("load", "lane"):
            is_parameter = each.op == "load" and sources[0] > 0 and self._storages[sources[0]].space is Space.GLOBAL
            return _ANYWHERE if self._leaks and not is_parameter else _ELSEWHERE
        if each.op in ("copy", "check_index"):
            return sources[0]
        if each.op == "select":
            return self._either(*sources[1:])
        if each.op == "op" and each.detail == "add" and min(sources) <= 0:
            return max(sources) or min(sources)
        if each.op == "op" and each.detail == "sub" and sources[1] <= 0:
            return sources[0]
        is_bitwise = each.op == "op" and each.detail in ("and", "or", "xor", "add")
        return _ANYWHERE if is_bitwise and any(map(self.may_be_private, sources)) else _ELSEWHERE

    def placed(self, access: Access, address: Value) -> Access:
        if (source := self.source(address)) != _ANYWHERE:
            return access._replace(storage=source)
        return access._replace(site=access.site._replace(traits=access.site.traits | Trait.ANY_SPACE.value))
