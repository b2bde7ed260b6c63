"""Turn the core's faults, which are numbers, into findings with names and lines."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod

from crosswarp.engine.binding import Array
from crosswarp.engine.findings import Finding, Kind, Position, Step, key_of
from crosswarp.engine.ir import Action, Origin, Place, Scope, Site, Space, Trait
from crosswarp.engine.launch import Launch, Source
from crosswarp.engine.native.request import EXITED, NO_SITE, Cause, Fault, Request, Who
from crosswarp.engine.prepared import Prepared
from crosswarp.engine.worst.lanes import thread_of

_SCOPES = {Space.GLOBAL: "global", Space.SHARED: "shared", Space.IMAGE: "global", Space.PRIVATE: "local"}
_ACTIONS = {Action.EXCHANGE: "subgroup operation", Action.POLL: "read"}
_ACTIONS |= dict.fromkeys((Action.ATOMIC_READ, Action.ATOMIC_WRITE, Action.ATOMIC_UPDATE), "atomic")
_GROUP_HEADERS = re.compile(r"\bcooperative_groups(\Wdetails\W(reduce|scan))?\.h$")
_CAUSES: dict[Cause, tuple[Kind, str]] = {
    Cause.RACE: ("race", "no barrier orders them"),
    Cause.RACE_OF_SCOPES: ("race", "the scope of one atomic leaves out the other thread"),
    Cause.NOT_VISIBLE: (
        "race",
        "they are ordered, but the write need not reach the other thread: declare the buffer `coherent`",
    ),
    Cause.OUT_OF_BOUNDS: ("out_of_bounds", ""),
    Cause.BAD_INDEX: ("out_of_bounds", ""),
    Cause.WILD_ADDRESS: ("out_of_bounds", "the address is in none of the kernel's buffers"),
    Cause.MISALIGNED: ("misaligned", "its type must start at a multiple of {extent} bytes"),
    Cause.UNWRITTEN: ("uninitialized", "nothing has written it"),
    Cause.UNSET_VALUE: ("uninitialized", "the value comes from a variable that was never set"),
    Cause.DIVERGENCE: ("divergent_barrier", "all threads must reach the same barrier"),
    Cause.OTHER_TURN: ("divergent_barrier", "they reach it in different turns of a loop"),
    Cause.DEADLOCK: ("deadlock", "it spins on memory that no thread will change, so the launch cannot end"),
    Cause.TRAP: ("trap", ""),
    Cause.OVERFLOWS: ("undefined", ""),
    Cause.NOT_ACQUIRED: ("race", "a fence is missing: `__threadfence()` must follow the read of the flag"),
    Cause.UNFINISHED_COPY: ("race", "the first is an asynchronous copy, which its thread must wait for"),
    Cause.OUTSIDE_MASK: ("bad_mask", "the mask {mask:#x} leaves out the lane that passes it"),
    Cause.MASKS_DIFFER: ("bad_mask", "their masks differ: {mask:#x} and {extent:#x}"),
    Cause.ABSENT_LANE: ("bad_mask", "it reads lane {mask}, which takes no part (mask {extent:#x})"),
    Cause.NEVER_MEET: ("deadlock", "the two never meet, so the launch cannot end"),
    Cause.TOO_FEW_ARRIVE: ("deadlock", "the barrier waits for {extent} threads, and only {mask} come"),
}
_ORIGINS: dict[int, tuple[Kind, str]] = {
    Origin.INACTIVE_LANE: ("bad_mask", "the value comes from a lane that took no part in a subgroup operation"),
    Origin.LANE_PAST_WIDTH: ("width_dependent", "the value comes from a lane that a subgroup of this width lacks"),
    Origin.ZERO_DIVISOR: ("undefined", "the value comes from an integer division by zero"),
    Origin.OUTSIDE_IMAGE: ("out_of_bounds", "the value was read from outside an image"),
    Origin.WRONG_SAMPLER: ("trap", "the value was read with a sampler that is undefined for its coordinates or type"),
}


class Scene:
    """The launch in which faults occurred."""

    def __init__(self, source: Source, prepared: Prepared, launch: Launch, arrays: Sequence[Array]) -> None:
        self._source, self._layout, self._launch, self._arrays = source, prepared.layout, launch, arrays
        self._texts: dict[str | None, str] = {**prepared.texts, **source.files, None: source.listing}  # type: ignore[dict-item]
        self._lines: dict[str | None, list[str]] = {}

    def faults(self, done: Request) -> list[Fault]:
        found = ((each, self.finding(each)) for each in done.faults[: done.fault_count])
        return [fault for fault, each in found if not (each.scope == "shared" and self._is_within_groups(fault))]

    def _is_within_groups(self, fault: Fault) -> bool:
        """NVIDIA's tiles of several warps race on their own scratch, in ways that its GPUs forgive."""
        if fault.cause not in (Cause.RACE, Cause.NOT_ACQUIRED):
            return False
        files = (self._layout.sites[who.site].place.file or "" for who in (fault.first, fault.second))
        return all(file not in self._texts and _GROUP_HEADERS.search(file) for file in files)

    def cite(self, site: int) -> str:
        place = self._outside_libraries(self._layout.sites[site].place)
        return ": ".join(filter(None, (self._where(place), self.text(place))))

    def finding(self, fault: Fault) -> Finding:
        cause = Cause(fault.cause)
        kind, reason = _CAUSES[cause]
        sides = [who for who in (fault.first, fault.second) if who.site != NO_SITE]
        if cause is Cause.TRAP and self._layout.sites[fault.first.site].is_undefined:
            kind = "undefined"
        width = self._launch.width if self._layout.uses_width or self._source.is_ptx else 1
        reason = (
            reason.format(extent=fault.extent, mask=fault.offset % 2**64) or self._layout.sites[fault.first.site].note
        )
        finding = Finding(kind, self._source.name, width, tuple(map(self.step, sides)), reason, count=fault.count)
        if cause is Cause.UNSET_VALUE:
            if fault.subject in _ORIGINS:
                kind, reason = _ORIGINS[fault.subject]
                return replace(finding, kind=kind, reason=reason)
            name = self._layout.origins.get(fault.subject)
            return replace(finding, scope="local", buffer=name, reason="nothing has written it") if name else finding
        if cause is Cause.WILD_ADDRESS and abs(fault.offset) < 2**32:
            return replace(finding, reason="the pointer is null")
        if not fault.subject:
            return replace(finding, reason=f"the index is {fault.offset}") if cause is Cause.BAD_INDEX else finding
        return self._with_array(finding, fault, self._arrays[fault.subject])

    def _with_array(self, finding: Finding, fault: Fault, array: Array) -> Finding:
        offset = fault.offset - array.skew
        element, reason = offset // array.element_bytes, finding.reason
        if fault.cause == Cause.BAD_INDEX:
            along = " along this axis" * (fault.extent * array.element_bytes != array.nbytes)
            element, reason = fault.offset, f"`{array.name}` has {fault.extent} elements{along}"
        elif fault.cause == Cause.OUT_OF_BOUNDS:
            reason = f"`{array.name}` has {array.nbytes // array.element_bytes} elements"
            if 0 <= offset < array.nbytes:  # A wide access that starts inside.
                element = array.nbytes // array.element_bytes
        elif fault.cause == Cause.UNFINISHED_COPY:
            is_own = (fault.first.block, fault.first.thread) == (fault.second.block, fault.second.thread)
            reason += " before the second" if is_own else ", and a barrier must follow that wait"
        elif fault.cause == Cause.NOT_ACQUIRED and fault.extent:
            reason += f" at {self._where(self._layout.sites[fault.extent - 1].place)}"
        elif fault.cause == Cause.RACE and self._source.is_ptx:
            reason += self._about_barriers(array.space) * (
                fault.first.block == fault.second.block
            ) or self._about_flags(fault)
        elif fault.cause == Cause.RACE and fault.first.block == fault.second.block:
            reason += self._about_barriers(array.space)
        elif fault.cause == Cause.RACE:
            reason += self._about_fences(array.space)
        return replace(finding, scope=_SCOPES[array.space], buffer=array.name, element=element, reason=reason)

    def _about_barriers(self, space: Space) -> str:
        """A barrier that leaves this memory out looks, in the source, as if it would do."""
        for site in self._layout.sites:
            # The engine has barriers of its own, inside work-group functions and copies.
            is_own = site.scope is Scope.THREAD and not site.acquires | site.releases
            if site.action is Action.BARRIER and not is_own and (lack := _lack(site, space)):
                return f". The barrier at {self._where(site.place)} {lack}"
        return ""

    def _about_fences(self, space: Space) -> str:
        """For two blocks, in a kernel that seems to mean to order them."""
        sites = self._layout.sites
        fences = [each for each in sites if each.action is Action.FENCE and each.releases >> space & 1]
        if not fences or not any(each.action in (Action.ATOMIC_WRITE, Action.ATOMIC_UPDATE) for each in sites):
            return ""
        if all(each.scope is not Scope.DEVICE for each in fences):
            return f". The fence at {self._where(fences[0].place)} orders memory only within a block"
        return (
            ". Between blocks, the thread that sets a flag needs a fence before that and after any barrier, "
            "and the thread that reads it needs one after that and before any barrier"
        )

    def _about_flags(self, fault: Fault) -> str:
        """By PTX's rules. The core gives the read of a flag that came before the second access, if there was one."""
        sites = self._layout.sites
        first, second = sites[fault.first.site], sites[fault.second.site]
        flag = sites[fault.extent - 1] if fault.extent else None
        if flag is None or flag.place in (first.place, second.place):
            is_volatile = (first.traits | second.traits) & Trait.VOLATILE
            return ", and `volatile` does not make an access atomic" if is_volatile else ""
        fences = [each for each in sites if each.action is Action.FENCE]
        if fences and fault.first.block != fault.second.block and all(f.scope is not Scope.DEVICE for f in fences):
            return f". The fence at {self._where(fences[0].place)} orders memory only within a block"
        return (
            f". If the flag that is read at {self._where(flag.place)} is meant to, a fence is missing: "
            "`__threadfence()` must come between the first access and the setting of that flag"
        )

    def step(self, who: Who) -> Step:
        number, seed = who.thread, self._source.worst_case
        if seed and not self._source.is_ptx:
            number = thread_of(number, prod(self._launch.block), seed)
        thread, block = _position(number, self._launch.block), _position(who.block, self._launch.grid)
        if who.site == EXITED:
            return Step("exit", thread, block, None, "")
        site = self._layout.sites[who.site]
        place, action = self._outside_libraries(site.place), _action(site)
        unit = "line" if place.file else "instruction"
        return Step(action, thread, block, place.line, self.text(place), place.file, tuple(self._calls(place)), unit)

    def _calls(self, place: Place) -> Iterator[str]:
        while place.caller:
            yield f"in `{place.function}`, called at {self._where(place.caller)}"
            place = self._outside_libraries(place.caller)

    def _outside_libraries(self, place: Place) -> Place:
        """A line of a header whose text we lack tells a user less than their own line that led there."""
        caller: Place | None = place
        while caller and not (caller.file and caller.file in self._texts):
            caller = caller.caller
        return caller or place

    def _where(self, place: Place) -> str:
        place = self._outside_libraries(place)
        return f"{place.file}:{place.line}" if place.file else f"instruction {place.line}"

    def text(self, place: Place) -> str:
        if place.file not in self._lines:
            self._lines[place.file] = self._texts.get(place.file, "").split("\n")
        lines = self._lines[place.file]
        return lines[place.line - 1].strip() if 0 < place.line <= len(lines) else ""


def _action(site: Site) -> str:
    if site.traits & Trait.VOLATILE:
        return "write" if site.action is Action.WRITE else "read"
    if site.traits & Trait.NAMED and site.note:
        return site.note
    return _ACTIONS.get(site.action, site.action.name.lower())


def _lack(barrier: Site, space: Space) -> str:
    if not (barrier.releases & barrier.acquires) >> space & 1:
        return f"does not order {space.name.lower()} memory"
    if barrier.scope < barrier.meets:
        return f"orders memory only within a {'subgroup' if barrier.scope is Scope.SUBGROUP else 'thread'}"
    return ""


def _position(flat: int, extents: Sequence[int]) -> Position:
    x, y = (*extents, 1)[:2]
    return flat % x, flat // x % y, flat // (x * y)


def causes_of(kinds: Collection[Kind]) -> list[Cause]:
    """A trap and an unset value can be of several kinds."""
    several = [Cause.TRAP, Cause.UNSET_VALUE] * bool(kinds)
    return [cause for cause, (kind, _) in _CAUSES.items() if kind in kinds or cause in several]


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each kind of fault on one buffer at the same lines."""
    folded: dict[object, Finding] = {}
    for finding in findings:
        first = folded.get(key := key_of(finding))
        folded[key] = finding if first is None else replace(first, count=first.count + finding.count)
    return list(folded.values())


def without_consequences(findings: list[Finding]) -> list[Finding]:
    """A read that races with the first write is uninitialized only by the order in which the threads ran. And one
    that fetches what was stored out of bounds is the same fault as that store."""
    racing = {
        (each.buffer, step.line)
        for each in findings
        if each.kind == "race"
        for step in each.steps
        if step.action != "write"
    }
    kept: list[Finding] = []
    stored_outside: set[object] = set()
    for each in findings:
        if each.kind == "out_of_bounds" and each.buffer:
            if each.steps[0].action == "read" and (each.buffer, each.element) in stored_outside:
                continue
            stored_outside |= {(each.buffer, each.element)} if each.steps[0].action == "write" else set()
        if each.kind != "uninitialized" or (each.buffer, each.steps[0].line) not in racing:
            kept.append(each)
    return kept
