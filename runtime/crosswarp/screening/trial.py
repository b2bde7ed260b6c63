"""Check one launch, of which some parts are guessed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from crosswarp.checker.driver import EngineDriver
from crosswarp.checker.verdict import CheckResult, check_on
from crosswarp.engine.errors import LimitExceeded
from crosswarp.engine.findings import Finding
from crosswarp.engine.influence import Line
from crosswarp.engine.launch import Launch, Outcome
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.module import Module
from crosswarp.screening.guesses import Guess
from crosswarp.screening.leaves import Leaf, as_arguments


@dataclass(frozen=True)
class Effort:
    steps: int | None
    """Of one block. None leaves that to the user's limit."""
    at_one_width: bool = False
    advises: bool = False


@dataclass(frozen=True, eq=False)
class Trial:
    guess: Guess
    grid: tuple[int, ...]
    numbers: Mapping[Leaf, object]
    """Those that were guessed."""
    effort: Effort
    result: CheckResult
    lines: Mapping[Line, bool]
    """Whether each line with code was run."""
    overrun: Collection[str]
    is_alone: bool = False
    """Whether the other guesses gave no result to compare with."""


@dataclass(frozen=True)
class Open:
    """The memory of which too little is known to find fault with an access."""

    unsized: Collection[str]
    has_image: bool
    unset: Collection[str]
    """The module's variables that the host may set. They hold zeros."""
    overrun: set[str] = field(default_factory=set)
    """Is told the arrays with no size that were accessed outside what stands in for them."""


class _Driver(EngineDriver):
    def __init__(self, left_open: Open, effort: Effort, **options: Any) -> None:
        super().__init__(**options)
        self._open, self._steps, self.advises = left_open, effort.steps, effort.advises

    def _is_excused(self, finding: Finding) -> bool:
        if finding.kind == "uninitialized":
            return finding.scope == "global" and finding.buffer in self._open.unset
        if finding.kind != "out_of_bounds" or finding.scope == "local" or "along this axis" in finding.reason:
            return False
        return finding.buffer in self._open.unsized or (self._open.has_image and "outside an image" in finding.reason)

    def _run(self, dispatch: Dispatch, launch: Launch) -> Outcome:
        outcome = super()._run(dispatch, replace(launch, block_steps=self._steps))
        findings = tuple(each for each in outcome.findings if not self._is_excused(each))
        outside = (each for each in outcome.findings if each.kind == "out_of_bounds" and each not in findings)
        self._open.overrun.update(each.buffer for each in outside if each.buffer and each.buffer in self._open.unsized)
        if not findings and (outcome.truncated or outcome.blocks_run < outcome.blocks):
            names = ", ".join(sorted({f"`{each.buffer}`" for each in outcome.findings if each.buffer}))
            raise LimitExceeded(
                f"it did not come to its end with the memory that stands in for {names or 'its images'}; "
                "give that with --arg, --shared-bytes or --constant"
            )
        return replace(outcome, findings=findings, printed="")


def run(
    module: Module, values: Mapping[Leaf, object], warp_size: int | None, left_open: Open, effort: Effort
) -> CheckResult:
    args = as_arguments(module.kernels[0].signature, values)
    return check_on(partial(_Driver, left_open, effort), module, args, warp_size, False)
