"""Settle what a launch's faults come to: which are allowed, what they hid, and what may help with a race."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from crosswarp.engine import added_barriers, allowance_file, allowances
from crosswarp.engine.added_barriers import Added, chain
from crosswarp.engine.allowances import Line, Rule
from crosswarp.engine.binding import Array
from crosswarp.engine.errors import LimitExceeded
from crosswarp.engine.explain import Scene, fold, without_consequences
from crosswarp.engine.findings import Allowance, Finding, Hint, Touch, key_of
from crosswarp.engine.intent import Intent
from crosswarp.engine.ir import Action, Space
from crosswarp.engine.launch import Launch, Source
from crosswarp.engine.ledger import Ledger, entries_in_force
from crosswarp.engine.native.request import EXITED, Cause, Fault, Request, Status, Who
from crosswarp.engine.prepared import Prepared, prepare, translated
from crosswarp.engine.study import ACROSS_BLOCKS, DIFFERS, Study

_STEPS_FOR_HINTS, _INSTRUCTIONS_FOR_HINTS, _MOST_TRIALS = 100_000_000, 40_000, 6
"""What the hints of one launch may cost, in steps run, in instructions compiled and in barriers tried."""

Rerun = Callable[[Prepared, Launch, Study], tuple[Request, Sequence[Array]]]
"""Runs a launch on the same inputs, and keeps nothing of it."""


def rules_for(source: Source, prepared: Prepared) -> list[Rule]:
    """The allowances that are about this kernel."""
    texts = {**prepared.texts, **source.files}
    if own := _ptx_file(source):
        texts[own] = source.listing
    comments = [rule for file, text in texts.items() for rule in allowances.comments_in(file, text)]
    if not (entries := entries_in_force()) and not comments:
        return []
    lines = {(name, line) for file, line in prepared.lines if (name := file or own)}
    files = {*texts, *(file for file, _ in lines)}
    named = (rule for rule in entries if rule.names_kernel(source.name, files))
    return [*allowances.in_functions(comments, texts, lines), *named]


def _ptx_file(source: Source) -> str | None:
    """Where PTX names no source, a place is one of its own lines."""
    if not source.is_ptx or not source.listing:
        return None
    return next((file for file, text in source.files.items() if text == source.listing), f"{source.name}.ptx")


class Inquiry:
    def __init__(
        self, source: Source, prepared: Prepared, launch: Launch, arrays: Sequence[Array], done: Request, rerun: Rerun
    ) -> None:
        self._source, self._prepared, self._arrays, self._done, self._rerun = source, prepared, arrays, done, rerun
        # Another run takes more steps, and must not be cut to a sample for that.
        self._launch = replace(launch, budget=None) if done.blocks_run == launch.blocks else launch
        self._scene, self._sites = Scene(source, prepared, launch, arrays), prepared.layout.sites
        self._texts: Mapping[str, str] = {**prepared.texts, **source.files}
        self._study: Study | None = None
        self._races: Sequence[Fault] = ()
        self._studied: list[Fault] = []
        self._tried: dict[tuple[Added, ...], set[object] | None] = {}
        size = max(done.steps / _STEPS_FOR_HINTS, prepared.layout.instructions / _INSTRUCTIONS_FOR_HINTS)
        self._runs_left = min(_MOST_TRIALS + 1, int(1 / size)) if launch.advises and not done.status else 0

    def findings(self, rules: Sequence[Rule], ledger: Ledger) -> tuple[Finding, ...]:
        """Those that stand. The ledger gets the others too."""
        faults = self._scene.faults(self._done)
        findings, used = self._judge(rules, faults)
        races = [fault for fault, finding in zip(faults, findings, strict=True) if finding.kind == "race"]
        may_hide = any(each.kind == "race" and each.allowance for each in findings)
        if races and (may_hide or self._runs_left):
            self._runs_left = max(0, self._runs_left - 1)
            self._look_closer(races, [faults[at] for at in _firsts(findings) if faults[at] in races])
        if may_hide:
            known = set(map(_identity, faults))
            faults += [each for each in self._studied if _identity(each) not in known]
            findings, used = self._judge(rules, faults)
        for at in _firsts(findings) if self._study else ():
            if findings[at].kind == "race":
                findings[at] = self._with_hints(findings[at], faults[at], findings)
        standing = without_consequences(fold(each for each in findings if not each.allowance))
        if may_hide and not standing and not self._study and not self._done.status:
            raise LimitExceeded(
                f"kernel `{self._source.name}` has an allowed race, and the search for races that it may hide went "
                "past the checker's limits; use a smaller launch"
            )
        ledger.add([*standing, *fold(each for each in findings if each.allowance)], used=used)
        return tuple(standing)

    def _judge(self, rules: Sequence[Rule], faults: Sequence[Fault]) -> tuple[list[Finding], set[Allowance]]:
        if not rules:
            return list(map(self._scene.finding, faults)), set()
        return allowances.judge(rules, [(self._scene.finding(each), list(self._sides(each))) for each in faults])

    def _sides(self, fault: Fault) -> Iterator[list[Line]]:
        own = _ptx_file(self._source)
        for who in (each for each in (fault.first, fault.second) if each.site < EXITED):
            places = chain(self._sites[who.site].place)
            yield [Line(file, at.line, self._scene.text(at)) for at in places if (file := at.file or own)]

    def _look_closer(self, races: Sequence[Fault], drawn: Sequence[Fault]) -> None:
        self._races = races
        study = Study(races, drawn, self._arrays, self._sites)
        with suppress(LimitExceeded):
            done, _ = self._rerun(self._prepared, self._launch, study)
            self._studied = self._scene.faults(done)
            self._study = study if done.status == Status.FINISHED else None

    def _with_hints(self, finding: Finding, fault: Fault, others: Sequence[Finding]) -> Finding:
        assert self._study
        steps = ((side, self._scene.step(who), span) for side, who, *span in self._study.nearby(fault))
        nearby = tuple(dict.fromkeys(Touch(side, step.block, step.thread, *span) for side, step, span in steps))
        finding, hint = replace(finding, nearby=nearby), None
        if self._runs_left and not finding.allowance and fault.cause == Cause.RACE:
            hint = (
                self._same_value(finding, fault) or self._swap(finding, fault) or self._barrier(finding, fault, others)
            )
        return replace(finding, hints=(*finding.hints, *filter(None, [hint])))

    @cached_property
    def _intent(self) -> Intent:
        return Intent(translated(self._source, self._launch.width))

    @cached_property
    def _studied_by_key(self) -> dict[object, list[Fault]]:
        found: dict[object, list[Fault]] = {}
        for each in self._studied:
            found.setdefault(key_of(self._scene.finding(each)), []).append(each)
        return found

    def _same_value(self, finding: Finding, fault: Fault) -> Hint | None:
        assert self._study
        alike = self._studied_by_key.get(key_of(finding), [])
        sites = sorted({who.site for each in (fault, *alike) for who in (each.first, each.second)})
        if any(self._sites[each].action is not Action.WRITE or self._study.stores[each] & DIFFERS for each in sites):
            return None
        racers = (self._sites[who.site] for each in self._studied for who in _racers(each))
        racing = {site.place for site in racers if site.action in (Action.READ, Action.ATOMIC_READ)}
        across = any(self._study.stores[each] & ACROSS_BLOCKS for each in sites)
        if self._intent.may_agree_by_chance({self._sites[each].place for each in sites}, racing, across):
            return None
        return Hint(
            "same_value", f"It looks deliberate: the threads that race all store the same value. {self._how(finding)}"
        )

    def _swap(self, finding: Finding, fault: Fault) -> Hint | None:
        read, atomic = sorted((self._sites[who.site] for who in _racers(fault)), key=lambda site: site.action)
        if read.action is not Action.READ or atomic.action is not Action.ATOMIC_UPDATE:
            return None
        there = [each for each in finding.nearby if each.first <= (finding.element or 0) <= each.last]
        threads = [{(each.block, each.thread) for each in there if each.step == step} for step in (0, 1)]
        if not threads[0] & threads[1] or not self._intent.retries_with(read.place, atomic.place):
            return None
        return Hint(
            "compare_and_swap", f"It looks deliberate: the read starts a compare-and-swap loop. {self._how(finding)}"
        )

    def _barrier(self, finding: Finding, fault: Fault, others: Sequence[Finding]) -> Hint | None:
        space = self._arrays[fault.subject].space
        if fault.first.block != fault.second.block or space is Space.IMAGE:
            return None
        first, second = (self._sites[who.site].place for who in _racers(fault))
        for added in islice(added_barriers.candidates(first, second, space, self._texts), _MOST_TRIALS):
            left = self._left_with(added)
            if (
                left is not None
                and key_of(finding) not in left
                and left <= {*self._studied_by_key, *map(key_of, others)}
            ):
                return self._suggestion(added, added_barriers.spelled(first, space))
        return None

    def _left_with(self, added: tuple[Added, ...]) -> set[object] | None:
        """The findings of the same launch with these barriers, or None if that is not known."""
        if added not in self._tried and len(self._tried) < self._runs_left:
            self._tried[added] = None
            with suppress(LimitExceeded):
                prepared = prepare(self._source, self._launch.width, added)
                # With a study, or a race that is left could hide behind another.
                study = Study(self._races, (), self._arrays, prepared.layout.sites)
                done, arrays = self._rerun(prepared, self._launch, study)
                scene = Scene(self._source, prepared, self._launch, arrays)
                if done.status == Status.FINISHED and done.blocks_run >= self._done.blocks_run:
                    self._tried[added] = {key_of(scene.finding(each)) for each in scene.faults(done)}
        return self._tried.get(added)

    def _suggestion(self, added: Sequence[Added], call: str) -> Hint:
        lines = tuple((each.file, each.line) for each in added)
        where = " and before ".join(f"{file}:{line}" for file, line in lines)
        return Hint("barrier", f"Put {call} before {where}. The checker tried that, and this race was gone", lines)

    def _how(self, finding: Finding) -> str:
        if self._source.is_generated or not any(
            step.text and (step.file or self._source.is_ptx) for step in finding.steps
        ):
            return f"If it is, allow it in {allowance_file.NAME}"
        mark = "#" if all((step.file or "").endswith(".py") for step in finding.steps) else "//"
        return f"If it is, add `{mark} crosswarp: allow race, REASON` to either line"


def _racers(fault: Fault) -> list[Who]:
    return [who for who in (fault.first, fault.second) if fault.second.site < EXITED]


def _identity(fault: Fault) -> object:
    return fault.first.site, fault.second.site, fault.cause, fault.subject


def _firsts(findings: Sequence[Finding]) -> list[int]:
    """The positions of those that stand for the rest, once they are folded."""
    firsts: dict[object, int] = {}
    for at, each in enumerate(findings):
        firsts.setdefault((key_of(each), bool(each.allowance)), at)
    return list(firsts.values())
