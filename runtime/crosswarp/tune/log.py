"""The tuning log: a line of JSON for each candidate that was tried, only ever appended to."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from crosswarp.errors import ArgumentError
from crosswarp.runtime.device import find_driver
from crosswarp.target.target import Target

FORMAT = 1
PATH_VARIABLE = "CROSSWARP_TUNING_LOG"
_START = b'{"format": '

_chosen: ContextVar[Path | None] = ContextVar("tuning_log", default=None)


class Key(NamedTuple):
    operator: str
    workload: str
    device: str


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
        line = json.dumps({"format": FORMAT, **asdict(record)}).encode() + b"\n"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    line = line if file.read(1) == b"\n" else b"\n" + line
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
    first = data.lstrip().partition(b"\n")[0]
    if not (first.startswith(_START) or _START.startswith(first)):
        raise ArgumentError(f"{path} is not a tuning log; name another file")
    for record in filter(None, (_parse(line, path) for line in data.splitlines())):
        content.setdefault(record.key, []).append(record)
    return content


def _parse(line: bytes, path: Path) -> Record | None:
    """None for a line that a kill has torn."""
    try:
        data = json.loads(line)
        if data["format"] > FORMAT:
            raise ArgumentError(
                f"the tuning log {path} has format {data['format']}, and this crosswarp reads up to {FORMAT}; "
                f"upgrade crosswarp, or set {PATH_VARIABLE} to another file"
            )
        data["config"] = {name: _with_tuples(value) for name, value in data["config"].items()}
        record = Record(**{field.name: data[field.name] for field in fields(Record)})
        hash((record.key, *record.config.values()))
        return record if record.cost > 0 else None
    except ArgumentError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
