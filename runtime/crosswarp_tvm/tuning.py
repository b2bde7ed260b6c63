"""autotvm's tasks, tuners and logs, over `crosswarp.tune`."""

import enum
import hashlib
import math
import os
import pickle
import pkgutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

import crosswarp as cw
from crosswarp import te, tune
from crosswarp.tune import Record
from crosswarp_tvm.arguments import Function, missing
from crosswarp_tvm.spaces import FallbackConfigEntity
from crosswarp_tvm.templates import FallbackContext, function_of, plain

File = str | os.PathLike[str]

_references: dict[bytes, tuple[Any, ...]] = {}
"""By the data, which is the same for every candidate. The tuner starts a new process for each task."""


class ApplyConfig(FallbackContext):
    def __init__(self, config: FallbackConfigEntity) -> None:
        super().__init__()
        self._config = config

    def _query_inside(self, target: object, workload: Any) -> FallbackConfigEntity:
        return self._config


def _tensor(value: Any) -> Any:
    described = isinstance(value, tuple) and value[:1] == ("TENSOR",)
    return te.placeholder(value[1], value[2]) if described else value


@dataclass(frozen=True)
class _Template:
    """Travels to the tuner's process by value, since TVM's programs define theirs in a script or in a function."""

    function: Function
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (cloudpickle.dumps((self.function, self.args)),)

    def instantiate(self, config: FallbackConfigEntity) -> Any:
        with ApplyConfig(config):
            return self.function(*map(_tensor, self.args))

    def __call__(self, target: cw.Target, config: tune.Config) -> Any:
        return self.instantiate(FallbackConfigEntity(config))


def _received(data: bytes) -> _Template:
    """This is where the tuner's process enters the layer, so it starts as a user's program does."""
    pkgutil.resolve_name("crosswarp_tvm:install")()
    return _Template(*pickle.loads(data))


@dataclass(frozen=True)
class _Reference:
    """A template has none, so its computation runs on the host, without its schedule."""

    template: _Template
    target: str

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        key = hashlib.sha256(b"".join(each.tobytes() for each in inputs)).digest()
        if key not in _references:
            _references[key] = self._computed(list(inputs))
        return _references[key]

    def _computed(self, inputs: list[Any]) -> tuple[Any, ...]:
        with cw.device(self.target).target as target:
            _, args = self.template(target, tune.Config())
        host, outputs = cw.device("cpu"), [each for each in args if not isinstance(each.op, te.PlaceholderOp)]
        results = {each: cw.nd.empty([*map(int, each.shape)], each.dtype, host) for each in outputs}
        arrays = [results[each] if each in results else cw.nd.array(inputs.pop(0), host) for each in args]
        cw.build(te.create_schedule(outputs), args, host.target)(*arrays)
        return tuple(each.numpy() for each in results.values())


@dataclass(frozen=True)
class ConfigSpace:
    knobs: dict[str, Sequence[Any]]

    def __len__(self) -> int:
        return math.prod(map(len, self.knobs.values()))

    def __repr__(self) -> str:
        return f"ConfigSpace({len(self)}: {', '.join(f'{len(each)} of {name}' for name, each in self.knobs.items())})"


class Task:
    def __init__(self, task_name: str, args: Sequence[Any], target: Any, target_host: Any = None) -> None:
        self.name, self.args, self.target = task_name, plain(args), cw.Target(target)
        self.workload = (task_name, *self.args)
        self._template = _Template(function_of(task_name), self.args)
        config = tune.Config()
        with self.target:
            _, self._tensors = self.instantiate(entity := FallbackConfigEntity(config))
        self.config_space, self.flop = ConfigSpace(config.space), entity.flop

    def instantiate(self, config: FallbackConfigEntity) -> Any:
        return self._template.instantiate(config)

    @cached_property
    def ours(self) -> tune.Task:
        """A schedule may add in another order than the reference does."""
        floats = [each.dtype.numpy for each in self._tensors if each.dtype.is_float]
        tolerance = max((math.sqrt(np.finfo(each).eps) if each.kind == "f" else 0.1 for each in floats), default=0)
        reference = _Reference(self._template, str(self.target))
        return tune.Task(self.name, repr(self.args), self.target, self._template, reference, tolerance)


create = Task


class LocalRunner:
    """The tuner picks how often to run a candidate, so only the time limit counts."""

    def __init__(self, timeout: float = 10, *counts: Any, **settings: Any) -> None:
        self.timeout = timeout


class LocalBuilder(LocalRunner):
    pass


def measure_option(builder: Any = "local", runner: Any = "local") -> dict[str, LocalRunner]:
    parts = {"builder": builder, "runner": runner}
    for role, part in parts.items():
        if part != "local" and not isinstance(part, LocalRunner):
            raise missing(f"{role} {part!r}", ("local",))
    return {role: LocalRunner() if part == "local" else part for role, part in parts.items()}


class MeasureErrorNo(enum.IntEnum):
    NO_ERROR = 0
    INSTANTIATION_ERROR = 1
    COMPILE_HOST = 2
    COMPILE_DEVICE = 3
    RUNTIME_DEVICE = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7
    UNKNOWN_ERROR = 8


_ERRORS = {
    "timed": MeasureErrorNo.NO_ERROR,
    "pruned": MeasureErrorNo.INSTANTIATION_ERROR,
    "failed": MeasureErrorNo.COMPILE_HOST,
    "crashed": MeasureErrorNo.RUNTIME_DEVICE,
    "wrong": MeasureErrorNo.WRONG_ANSWER,
    "timeout": MeasureErrorNo.RUN_TIMEOUT,
}


class MeasureInput(NamedTuple):
    target: cw.Target
    task: Task
    config: FallbackConfigEntity


class MeasureResult(NamedTuple):
    costs: tuple[Any, ...]
    """The seconds, or else what went wrong."""
    error_no: MeasureErrorNo
    all_cost: float
    timestamp: float
    record: Record


Callback = Callable[["Tuner", Sequence[MeasureInput], Sequence[MeasureResult]], object]


def _entity(record: Record) -> FallbackConfigEntity:
    return FallbackConfigEntity(tune.Config(record.config, lenient=True))


class Tuner:
    """Each of TVM's. They differ in how they search, and crosswarp has one way."""

    def __init__(self, task: Task, *settings: Any, **named: Any) -> None:
        self.task, self.best_flops = task, 0.0
        self.best_config: FallbackConfigEntity | None = None
        self.best_measure_pair: tuple[MeasureInput, MeasureResult] | None = None
        self._records: list[Record] = []
        self._best = -1

    def tune(
        self,
        n_trial: int,
        measure_option: dict[str, LocalRunner],
        early_stopping: int | None = None,
        callbacks: Sequence[Callback] = (),
        si_prefix: str = "G",
    ) -> None:
        """Tries `n_trial` candidates that this tuner has not tried, or all that are left."""
        end, started = len(self._records) + n_trial, time.time()

        def measured(record: Record) -> bool:
            nonlocal started
            given, result = self._note(record, started)
            for callback in callbacks:
                callback(self, [given], [result])
            started, count = time.time(), len(self._records)
            return count >= end or count - 1 - self._best >= (early_stopping or math.inf)

        with tempfile.TemporaryDirectory() as folder:
            log = tune.Log(Path(folder, "log.jsonl"))
            for record in self._records:
                log.append(record)
            timeout = sum(part.timeout for part in measure_option.values())
            tune.tune(self.task.ours, log.path, end, timeout=timeout, progress=False, until=measured)

    def _note(self, record: Record, started: float) -> tuple[MeasureInput, MeasureResult]:
        given, now = MeasureInput(self.task.target, self.task, _entity(record)), time.time()
        result = MeasureResult((record.seconds or record.reason,), _ERRORS[record.outcome], now - started, now, record)
        if record.cost < min((each.cost for each in self._records), default=math.inf):
            self._best, self.best_flops = len(self._records), self.task.flop / record.cost
            self.best_config, self.best_measure_pair = given.config, (given, result)
        self._records.append(record)
        return given, result


def log_to_file(file_out: File, protocol: str = "json") -> Callback:
    log = tune.Log(file_out)

    def write(tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        for result in results:
            log.append(result.record)

    return write


def progress_bar(total: int, prefix: str = "", si_prefix: str = "G") -> Callback:
    def show(tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        done, best = len(tuner._records), tuner.best_measure_pair
        quickest = f", best {best[1].record.cost * 1e3:.4g} ms" if best else ""
        sys.stdout.write(f"\r{prefix} {done}/{total}{quickest}" + "\n" * (done == total))
        sys.stdout.flush()

    return show


def _existing(file: File) -> Path:
    if not Path(file).is_file():
        raise cw.ArgumentError(f"there is no tuning log {os.fspath(file)!r}")
    return Path(file)


def pick_best(in_file: File, out_file: File) -> None:
    """Keeps every record, since the best is picked when a log is applied."""
    source, result = _existing(in_file), Path(out_file)
    if not (result.exists() and result.samefile(source)):
        with result.open("ab") as file:
            file.write(source.read_bytes())


class ApplyHistoryBest(FallbackContext):
    """Gives a template its quickest config in the log. One that has none there gets the enclosing context's."""

    def __init__(self, records: File) -> None:
        super().__init__()
        self._log, self._outer = tune.Log(_existing(records)), FallbackContext.current

    def _query_inside(self, target: Any, workload: Any) -> FallbackConfigEntity:
        is_new = target is not None and (str(target), workload) not in self.memory
        if is_new and (record := self._log.best(tune.Key.of(workload[0], repr(workload[1:]), target))):
            self.update(target, workload, _entity(record))
        return self.memory.get((str(target), workload)) or self._outer.query(target, workload)
