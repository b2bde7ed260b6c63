"""The tuning log: a line of JSON for each candidate that was tried, only ever appended to."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from crosswarp.errors import ArgumentError
from crosswarp.target.registry import find_driver
from crosswarp.target.target import Target
from crosswarp.tune import log_text
from crosswarp.tune.space import Logged

FORMAT = 1
PATH_VARIABLE = "CROSSWARP_TUNING_LOG"
_OUTCOMES = ("timed", "pruned", "wrong", "failed", "crashed", "timeout")

_chosen: ContextVar[Path | None] = ContextVar("tuning_log", default=None)


class Key(NamedTuple):
    """What the records of one task share."""

    operator: str
    workload: str
    device: str

    @classmethod
    def of(cls, operator: str, workload: str, target: str | Target) -> "Key":
        """For the device that the target names."""
        return cls(operator, workload, device_key(Target(target)))


def device_key(target: Target) -> str:
    """The device's name, and the target's options. A device's number differs between machines, so it is left out."""
    name = find_driver(target.kind, target.device_index or 0).name
    options = sorted(word for word in str(target).split()[1:] if not word.startswith("-from_device="))
    return " ".join([f"{target.kind.name}: {name}", *options])


@dataclass(frozen=True)
class Record:
    """One candidate, and how it did."""

    operator: str
    workload: str
    device: str
    config: Mapping[str, Any]
    outcome: str
    """`timed`, `pruned` by a limit of the device, `wrong`, `failed`, `crashed` or `timeout`."""
    seconds: float | None = None
    reason: str = ""

    @property
    def key(self) -> Key:
        return Key(self.operator, self.workload, self.device)

    @property
    def cost(self) -> float:
        return math.inf if self.seconds is None else self.seconds


class Log:
    """A file with a `Record` for each candidate that was tried."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """By default, the log that `ops` reads."""
        usual = os.environ.get(PATH_VARIABLE) or platformdirs.user_data_path("crosswarp") / "tuning.jsonl"
        self.path = Path(path or _chosen.get() or usual)
        if "\0" in str(self.path):
            raise ArgumentError(f"the tuning log {str(self.path)!r} has a NUL in its path")

    def records(self, key: Key) -> list[Record]:
        """Those for a task's `key`, the oldest first."""
        return list(self._content().get(key, ()))

    def best(self, key: Key) -> Record | None:
        """The quickest of them, if any was timed."""
        timed = [record for record in self.records(key) if record.outcome == "timed"]
        return min(timed, key=lambda record: record.cost, default=None)

    def __bool__(self) -> bool:
        return bool(self._content())

    def _content(self) -> Mapping[Key, list[Record]]:
        try:
            status = self.path.stat()
            return _read(self.path, (status.st_ino, status.st_size, status.st_mtime_ns))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise ArgumentError(f"cannot read the tuning log {self.path}: {error.strerror}") from None

    def append(self, record: Record) -> None:
        text = json.dumps({"format": FORMAT, **asdict(record)}) + "\n"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                file.seek(0)
                encoding = log_text.encoding_of(file.read(4))
                line, newline = text.encode(encoding), "\n".encode(encoding)
                if size := file.seek(0, os.SEEK_END):
                    file.seek(max(size - len(newline), 0))
                    # The zeros complete a character that was torn.
                    line = line if file.read() == newline else bytes(-size % len(newline)) + newline + line
                file.write(line)  # In one call, so that the lines of two tuners do not mix.
        except OSError as error:
            raise ArgumentError(f"cannot write the tuning log {self.path}: {error.strerror}") from None


@contextmanager
def using(path: str | os.PathLike[str]) -> Iterator[Log]:
    """Makes this the log that `ops` reads and the tuner writes."""
    token = _chosen.set(Path(path))
    try:
        yield Log(path)
    finally:
        _chosen.reset(token)


@lru_cache(4)
def _read(path: Path, state: object) -> dict[Key, list[Record]]:
    content, data = dict[Key, list[Record]](), path.read_bytes()
    is_log = False
    try:
        for line, value in log_text.values(data):
            if not (isinstance(value, dict) and "format" in value and value.keys() & {"operator", "config"}):
                _refuse_later_format(value, path)
                raise log_text.Unreadable(line, f"{json.dumps(value):.60} is not a record")
            is_log = True
            _refuse_later_format(value, path)
            try:
                record = _record(value, f"the tuning log {path}, line {line}")
            except ValueError as error:
                raise log_text.Unreadable(line, str(error)) from None
            content.setdefault(record.key, []).append(record)
    except log_text.Unreadable as error:
        line, cause = error.args
        if is_log:
            raise ArgumentError(f"the tuning log {path}, line {line}: {cause}; correct or delete that record") from None
        raise ArgumentError(f"{path} is not a tuning log, or is damaged at line {line}: {cause}") from None
    return content


def _refuse_later_format(data: Any, path: Path) -> None:
    if isinstance(data, dict) and FORMAT < _number(data.get("format")) < math.inf:
        raise ArgumentError(
            f"the tuning log {path} has format {data['format']}, and this crosswarp reads up to {FORMAT}; "
            f"upgrade crosswarp, or set {PATH_VARIABLE} to another file"
        )


def _record(data: dict[str, Any], origin: str) -> Record:
    """Raises ValueError to say what is wrong with it."""

    def field(name: str, wanted: str, is_right: Callable[[Any], bool], default: object = ...) -> Any:
        if (value := data.get(name, default)) is ...:
            raise ValueError(f"it has no `{name}`")
        if not is_right(value):
            raise ValueError(f"`{name}` must be {wanted}, not {json.dumps(value):.60}")
        return value

    field("format", str(FORMAT), lambda value: _number(value) == FORMAT)
    operator, workload, device = (field(name, "a string", lambda value: isinstance(value, str)) for name in Key._fields)
    outcome = field("outcome", f"one of {', '.join(_OUTCOMES)}", lambda value: value in _OUTCOMES)
    config = field("config", "an object", lambda value: isinstance(value, dict))
    choices = Logged({name: _with_tuples(value) for name, value in config.items()})
    choices.origin = origin
    # Some formatters drop what is null or empty.
    absent = ... if outcome == "timed" else None
    seconds = field("seconds", "a positive number", lambda value: value is None or _number(value) > 0, absent)
    reason = field("reason", "a string", lambda value: isinstance(value, str | None), "")
    return Record(operator, workload, device, choices, outcome, seconds and _number(seconds), reason or "")


def _number(value: object) -> float:
    """With or without quotes. NaN for anything else."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(OverflowError, ValueError):
            return float(value)
    return math.nan


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError(f"a choice cannot be an object, as {json.dumps(value):.60} is")
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
