"""What can be tuned, and how one candidate is tried."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crosswarp.build import build
from crosswarp.errors import ArgumentError, UnsupportedError
from crosswarp.runtime.array import array
from crosswarp.runtime.device import device
from crosswarp.target.target import Target
from crosswarp.te.schedule import Schedule
from crosswarp.te.tensor import PlaceholderOp, Tensor
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tune.log import Key, Log
from crosswarp.tune.space import Config

_SECONDS_A_REPEAT, _SECONDS_A_CANDIDATE, _REPEATS = 0.01, 0.5, 9
_UNWRITTEN = 113


@dataclass(frozen=True)
class Task:
    """Its functions are pickled for another process, so they must be importable."""

    operator: str
    workload: str
    """Shapes, types and whatever else sets this problem apart."""
    target: str | Target
    template: Callable[[Target, Config], tuple[Schedule, Sequence[Tensor]]]
    """A schedule and its arguments, for the choices that it asks of the config."""
    reference: Callable[..., Any]
    """The outputs, from NumPy arrays of the placeholders. These hold small whole numbers, so that sums are exact."""
    tolerance: float = 0
    """The error allowed, relative to the largest element of an output."""

    @property
    def key(self) -> Key:
        return Key.of(self.operator, self.workload, self.target)

    def best(self, log: Log | None = None) -> Config:
        """The quickest config in the log, or else the fallbacks."""
        record = (Log() if log is None else log).best(self.key)
        return Config(None if record is None else record.config, lenient=True)

    def instantiate(self, config: Config) -> tuple[Schedule, Sequence[Tensor]]:
        """The schedule and its arguments for these choices."""
        with device(self.target).target as target:
            return self.template(target, config)


class Trial(NamedTuple):
    outcome: str
    seconds: float | None = None
    reason: str = ""


def attempt(task: Task, point: Mapping[str, Any]) -> Trial:
    """Builds, verifies and times. A driver may crash in here."""
    try:
        return _attempt(task, point)
    except UnsupportedError as error:
        return Trial("pruned", reason=str(error))
    except Exception as error:
        return Trial("failed", reason=f"{type(error).__name__}: {error}")


def _data(tensor: Tensor, generator: np.random.Generator) -> Any:
    if any(extent.variables for extent in tensor.shape):
        raise ArgumentError(f"`{tensor!r}` has a symbolic size, and tuning needs numbers")
    shape, dtype = [evaluate_size(extent, {}) for extent in tensor.shape], tensor.dtype.numpy
    if not isinstance(tensor.op, PlaceholderOp):
        return np.full(shape, np.nan if dtype.kind == "f" else _UNWRITTEN, dtype)
    return generator.choice(np.array([1, 2] if dtype.kind == "u" else [-2, -1, 1, 2], dtype), shape)


def _attempt(task: Task, point: Mapping[str, Any]) -> Trial:
    dev, generator = device(task.target), np.random.default_rng(0)
    s, args = task.instantiate(Config(point))
    module = build(s, args, dev.target)
    data = {tensor: _data(tensor, generator) for tensor in args}
    arrays = {tensor: array(data[tensor], dev) for tensor in args}
    module(*arrays.values())
    outputs = [tensor for tensor in args if not isinstance(tensor.op, PlaceholderOp)]
    wanted = task.reference(*(data[tensor] for tensor in args if isinstance(tensor.op, PlaceholderOp)))
    for tensor, expected in zip(outputs, wanted if isinstance(wanted, tuple) else (wanted,), strict=True):
        actual, right = arrays[tensor].numpy().astype(np.float64), np.asarray(expected, np.float64)
        if actual.shape != right.shape:
            return Trial("wrong", reason=f"`{tensor.name}` has the shape {actual.shape}, the reference {right.shape}")
        allowed = task.tolerance * np.abs(right).max(initial=0, where=np.isfinite(right))
        if wrong := np.count_nonzero(~np.isclose(actual, right, rtol=0, atol=allowed, equal_nan=True)):
            return Trial("wrong", reason=f"{wrong} of the {actual.size} elements of `{tensor.name}` differ")
    once = module.time_evaluator(module.entry_name, dev, 1)(*arrays.values()).median
    number, repeat = math.ceil(_SECONDS_A_REPEAT / once), min(int(_SECONDS_A_CANDIDATE / once), _REPEATS)
    if not repeat:
        return Trial("timed", once)
    return Trial("timed", module.time_evaluator(module.entry_name, dev, number, repeat)(*arrays.values()).median)
