"""How an autotvm template comes by its configuration."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, Self

from crosswarp import ArgumentError, Target, te, tir
from crosswarp_tvm.arguments import Function, as_tuple
from crosswarp_tvm.spaces import FallbackConfigEntity
from crosswarp_tvm.tags import operations

_WORKLOAD = "workload"
_running: list[FallbackConfigEntity] = []
TASK_TABLE: dict[str, dict[str, Function]] = {}
"""What is registered under each name."""


class FallbackContext:
    """Keeps one configuration for each target and workload, so that a compute and its schedule share it."""

    current: ClassVar[FallbackContext]

    def __init__(self) -> None:
        self.memory: dict[tuple[str, Any], FallbackConfigEntity] = {}

    def query(self, target: object, workload: Any) -> FallbackConfigEntity:
        return self._query_inside(target, workload)

    def _query_inside(self, target: object, workload: Any) -> FallbackConfigEntity:
        """Programs override it, under this name."""
        return self.memory.setdefault((str(target), workload), FallbackConfigEntity())

    def update(self, target: object, workload: Any, cfg: FallbackConfigEntity) -> None:
        self.memory[str(target), workload] = cfg

    def clear_cache(self, target: object, workload: Any) -> None:
        self.memory.pop((str(target), workload), None)

    def __enter__(self) -> Self:
        self._outer, FallbackContext.current = FallbackContext.current, self
        return self

    def __exit__(self, *exception: object) -> None:
        FallbackContext.current = self._outer


FallbackContext.current = FallbackContext()


def plain(value: Any) -> Any:
    if isinstance(value, te.Tensor):
        return "TENSOR", plain(value.shape), str(value.dtype)
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, tir.Expr):
        return value.value if isinstance(value, tir.Const) else str(value)
    return value


def _config(workload: Any) -> FallbackConfigEntity:
    return FallbackContext.current.query(Target.current(), workload)


def _registrar(run: Function) -> Function:
    """A decorator that takes a task's name, and has `run(name, function, *arguments)` stand in for the function."""

    def register(task_name: str, func: Function | None = None) -> Function:
        if func is None:
            return functools.partial(register, task_name)
        stand_in = functools.wraps(func)(lambda *args: run(task_name, func, *args))
        TASK_TABLE.setdefault(task_name, {})[run.__name__] = stand_in
        return stand_in

    return register


def _compute(task_name: str, compute: Function, *args: Any) -> Any:
    workload = (task_name, *plain(args))
    result = compute(_config(workload), *args)
    as_tuple(result)[0].op.attrs[_WORKLOAD] = workload
    return result


def _schedule(task_name: str, schedule: Function, outs: Any, *args: Any) -> Any:
    for op in reversed(operations(outs)):
        if op.attrs.get(_WORKLOAD, [None])[0] == task_name:
            return schedule(_config(op.attrs[_WORKLOAD]), outs, *args)
    raise ArgumentError(f"the schedule of {task_name!r} is given {outs!r}, which no compute of that name leads to")


def _template(task_name: str, function: Function, *args: Any) -> Any:
    _running.append(_config((task_name, *plain(args))))
    try:
        return function(*args)
    finally:
        _running.pop()


register_topi_compute = _registrar(_compute)
register_topi_schedule = _registrar(_schedule)
template = _registrar(_template)


def get_config() -> FallbackConfigEntity:
    return _running[-1] if _running else FallbackConfigEntity()


def function_of(task_name: str) -> Function:
    """Gives a schedule and its tensors, for the arguments of a task of that name."""
    parts = TASK_TABLE.get(task_name, {})
    if "_template" in parts:
        return parts["_template"]
    if len(parts) < 2:
        raise ArgumentError(f"{task_name!r} names no template, and no compute that has a schedule")
    return functools.partial(_scheduled, parts["_compute"], parts["_schedule"])


def _scheduled(compute: Function, schedule: Function, *args: Any) -> tuple[te.Schedule, list[te.Tensor]]:
    outs = as_tuple(compute(*args))
    return schedule(list(outs)), [*(each for each in args if isinstance(each, te.Tensor)), *outs]
