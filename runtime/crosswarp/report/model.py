"""What a report holds, and its JSON form."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from crosswarp.engine.coverage import CoveredFile
from crosswarp.errors import ArgumentError
from crosswarp.report.compilations import Compilation, CompilerInfo
from crosswarp.report.findings import ShownFinding
from crosswarp.report.portability import Attempt, Portability, portability
from crosswarp.target.needs import Fit, Lack

FORMAT = 1
"""Raised only when a field changes its meaning. Readers pass over fields that they do not know."""

OUTCOMES = ("passed", "skipped", "xfailed", "xpassed", "failed", "timeout", "crashed")
"""From the best to the worst."""
BROKEN = ("failed", "timeout", "crashed")

_LONGEST_REASON = 300

T = TypeVar("T")


@dataclass
class DeviceInfo:
    """One column of a report: a device, under one set of target options."""

    id: str
    kind: str
    name: str = ""
    driver: str = ""
    emulated: bool = False
    capabilities: dict[str, bool | int | str] = field(default_factory=dict)
    target: str = ""
    simulated: bool = False
    """Whether it is a profile of another device. It is then `emulated` too, which earlier releases go by."""
    profile: str = ""
    """The short name of its profile."""
    source: str = ""
    """Where the profile's facts come from."""

    def __post_init__(self) -> None:
        self.emulated |= self.simulated

    @property
    def tag(self) -> str:
        return "simulated" if self.simulated else "emulated" if self.emulated else ""

    @property
    def label(self) -> str:
        return f"{self.id} ({self.tag})" if self.tag not in self.id else self.id


@dataclass
class Measurement:
    name: str
    value: float
    limit: float | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        # NaN compares as below every limit, and would be lost among the worst.
        self.value = math.inf if math.isnan(self.value) else self.value


@dataclass
class KernelSource:
    name: str
    source: str


@dataclass
class Picture:
    """An output as rows of cells, each for `step` rows and columns of elements and showing the worst of them.

    A cell is `.` for exact, `1` to `4` for quarters of the bound, `x` for past the bound and `n` for a wrong NaN or
    infinity.
    """

    shape: list[int]
    step: list[int]
    rows: list[str]


@dataclass
class Failure:
    text: str = ""
    kernels: list[KernelSource] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    picture: Picture | None = None
    command: str | None = None
    script_path: str | None = None
    script: str | None = None
    """The text of the script at `script_path`, where it is short."""
    driver_report: str | None = None
    """Set where the driver is the suspect: the archive to send to its makers."""


@dataclass
class Checks:
    """How many launches the checker ran in full, and by the reason, how many in part and not at all."""

    full: int = 0
    part: dict[str, int] = field(default_factory=dict)
    none: dict[str, int] = field(default_factory=dict)
    reused: int = 0
    """How many of those that were checked took the result of an equal launch."""

    def count(self, launches: int, extent: str, reason: str) -> None:
        if extent == "full":
            self.full += launches
        else:
            reasons, why = self.part if extent == "part" else self.none, _in_brief(reason)
            reasons[why] = reasons.get(why, 0) + launches


def _in_brief(reason: str) -> str:
    """A compiler's first error follows a line that ends with a colon."""
    first, *rest = reason.strip().splitlines() or [""]
    error = next((line for line in rest if "error" in line), "".join(rest[:1])) if first.endswith(":") else ""
    return f"{first} {error.strip()}".strip()[:_LONGEST_REASON]


@dataclass
class Result:
    nodeid: str
    suite: str
    device: str
    outcome: str
    reason: str | None = None
    capability: str | None = None
    launches: int = 0
    error_ratio: float | None = None
    duration: float = 0.0
    case: str = ""
    """The node id without its device, which is the same for one test on every device."""
    measurements: list[Measurement] = field(default_factory=list)
    failure: Failure | None = None
    weak: list[str] = field(default_factory=list)
    """Why the pass proves little."""
    weak_allowed: str | None = None
    """Why the test is meant to be weak, from its `allow_weak` mark."""
    checks: Checks | None = None
    """None in a report from a release that did not count them."""
    lacks: list[Lack] = field(default_factory=list)
    """For an xfail by capability, all that is known to stand in the way."""
    modules: list[list[Fit]] = field(default_factory=list)
    """The kernels of each module that it launched, and then of one that was refused."""

    def __post_init__(self) -> None:
        if self.outcome not in OUTCOMES:
            raise ValueError(f"the outcome {self.outcome!r} is none of {', '.join(OUTCOMES)}")
        self.case = self.case or self.nodeid

    @property
    def unmet(self) -> list[Lack]:
        """Earlier releases, and some refusals, tell only of one capability."""
        return self.lacks or ([Lack(self.capability)] if self.capability and self.outcome == "xfailed" else [])


@dataclass
class Missing:
    target: str
    reason: str


@dataclass
class Report:
    devices: list[DeviceInfo]
    results: list[Result]
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    complete: bool = True
    """False for a run that stopped before its last test."""
    coverage: list[CoveredFile] = field(default_factory=list)
    findings: list[ShownFinding] = field(default_factory=list)
    """Those of the tests that failed, and those that were allowed."""
    allowances: dict[str, bool] = field(default_factory=dict)
    """For each that the run met, whether it matched a finding."""
    compilers: list[CompilerInfo] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)

    def _portability(self) -> Portability:
        def attempt(result: Result) -> Attempt:
            has_failed = result.outcome in BROKEN or (result.outcome == "xfailed" and not result.capability)
            return Attempt(result.case, result.device, result.modules, result.unmet, has_failed)

        return portability(self.devices, (attempt(each) for each in self.results if each.outcome != "skipped"))

    def save(self, path: str | os.PathLike[str]) -> None:
        plain = {"format": FORMAT, **to_plain(self), "portability": to_plain(self._portability())}
        write_whole(Path(path), json.dumps(plain, indent=1, allow_nan=False) + "\n")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Report:
        try:
            plain = json.loads(Path(path).read_bytes())
            if not isinstance(plain, dict) or not isinstance(plain.get("format"), int):
                raise ValueError("it has no `format` number")
            if plain["format"] > FORMAT:
                raise ArgumentError(f"{path} has report format {plain['format']}; upgrade crosswarp to read it")
            report = from_plain(Report, plain, "report")
            if unlisted := {result.device for result in report.results} - {device.id for device in report.devices}:
                raise ValueError(f"it has results for {min(unlisted)}, which is not among its devices")
        except OSError as error:
            raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
        except ValueError as error:
            raise ArgumentError(f"{path} is not a report from --conformance-json: {error}") from None
        return report


def write_whole(path: Path, text: str) -> None:
    """Leaves the old file or the new one, never a part."""
    data = text.encode(errors="backslashreplace")
    path = path.resolve() if path.is_file() else path
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def to_plain(value: Any) -> Any:
    """In the types of JSON, where an infinite or NaN error becomes the largest float."""
    if is_dataclass(value):
        return {each.name: to_plain(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, list):
        return [to_plain(each) for each in value]
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, float) and not math.isfinite(value):
        return -sys.float_info.max if value < 0 else sys.float_info.max
    return value


def from_plain(cls: type[T], plain: object, where: str = "") -> T:
    """The inverse of `to_plain`. Raises ValueError for what does not fit."""
    value: T = _convert(cls, plain, where or cls.__name__)
    return value


_hints = cache(get_type_hints)


def _convert(hint: Any, plain: object, where: str) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return plain if type(plain) in args else _convert(args[0], plain, where)
    if origin is list and isinstance(plain, list):
        return [_convert(args[0], each, f"{where}[{i}]") for i, each in enumerate(plain)]
    if origin is dict and isinstance(plain, Mapping):
        return {key: _convert(args[1], each, f"{where}.{key}") for key, each in plain.items()}
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(plain, Mapping):
        known = {name: each for name, each in _hints(hint).items() if name in plain}
        try:
            return hint(**{name: _convert(each, plain[name], f"{where}.{name}") for name, each in known.items()})
        except TypeError as error:
            raise ValueError(f"{where} is {str(error).partition('() ')[2]}") from None
    if type(plain) is hint or (hint is float and type(plain) is int):
        return plain
    raise ValueError(f"{where} cannot be {plain!r:.60}")
