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


def _plain(value: Any) -> Any:
    if isinstance(value, te.Tensor):
        return "TENSOR", _plain(value.shape), str(value.dtype)
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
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
        return functools.wraps(func)(lambda *args: run(task_name, func, *args))

    return register


@_registrar
def register_topi_compute(task_name: str, compute: Function, *args: Any) -> Any:
    workload = (task_name, *_plain(args))
    result = compute(_config(workload), *args)
    as_tuple(result)[0].op.attrs[_WORKLOAD] = workload
    return result


@_registrar
def register_topi_schedule(task_name: str, schedule: Function, outs: Any, *args: Any) -> Any:
    for op in reversed(operations(outs)):
        if op.attrs.get(_WORKLOAD, [None])[0] == task_name:
            return schedule(_config(op.attrs[_WORKLOAD]), outs, *args)
    raise ArgumentError(f"the schedule of {task_name!r} is given {outs!r}, which no compute of that name leads to")


@_registrar
def template(task_name: str, function: Function, *args: Any) -> Any:
    _running.append(_config((task_name, *_plain(args))))
    try:
        return function(*args)
    finally:
        _running.pop()


def get_config() -> FallbackConfigEntity:
    return _running[-1] if _running else FallbackConfigEntity()
