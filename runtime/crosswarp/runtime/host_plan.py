"""The plan of a compiled function: its host code, run for given sizes to learn which launches a call needs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError, InternalError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.signature import parameters_of, written_by
from crosswarp.runtime.arguments import Value, bind_sizes, checked_arguments, common_device
from crosswarp.runtime.array import NDArray, allocate
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch, Driver, Window
from crosswarp.runtime.events import watchers
from crosswarp.runtime.plan import Plan, Work, require_needs
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate, evaluate_size
from crosswarp.tir.expr import Var
from crosswarp.tir.stmt import Allocate, For, If, Kernel, Launch, Let, LibraryCall, PrimFunc, Require, Seq, Stmt
from crosswarp.tir.visit import in_order, walk_stmts


@dataclass(frozen=True)
class _Step:
    kernel: Kernel
    grid: tuple[int, ...]
    scalars: Mapping[Var, Any]


class HostPlan(Plan):
    def __init__(
        self,
        func: PrimFunc,
        lowered: PrimFunc,
        kernels: Sequence[CompiledKernel],
        target: Target,
        options: BuildOptions,
    ) -> None:
        written = written_by(func.body)
        outputs = {after for before, after in zip(func.params, lowered.params, strict=False) if before in written}
        super().__init__(lowered.name, parameters_of(lowered.params, outputs), tuple(kernels), target, options)
        self.func = func
        """As it was before any pass, so that the checker can lower it again."""
        self.lowered = lowered
        self._compiled = {kernel.lowered: kernel for kernel in kernels}
        self._loaded: dict[tuple[Driver, CompiledKernel], Any] = {}

    def as_tir(self) -> PrimFunc:
        return self.lowered

    def prepare(self, args: Sequence[object]) -> tuple[Device, list[Work]]:
        values = checked_arguments(self.name, self.parameters, args)
        given: list[tuple[Any, Value]] = list(zip(self.lowered.params, values, strict=True))
        arrays = {param: value for param, value in given if isinstance(value, NDArray)}
        scalars = {param: value for param, value in given if isinstance(value, np.generic)}
        bind_sizes(self.name, arrays, scalars)
        dev = common_device(self.name, self.parameters, values)
        self._require_kind(dev)
        planned = list(_steps(self.lowered.body, scalars))
        require_needs(((self._compiled[step.kernel], step.scalars) for step in planned if isinstance(step, _Step)), dev)

        def shape(buffer: Buffer) -> tuple[int, ...]:
            return tuple(max(evaluate_size(extent, scalars), 0) for extent in buffer.shape)

        memory = {param: array._memory for param, array in arrays.items()}
        sizes = {param: array._nbytes for param, array in arrays.items()}
        for each in (stmt.buffer for stmt in walk_stmts(self.lowered.body) if isinstance(stmt, Allocate)):
            sizes[each] = math.prod(shape(each)) * each.dtype.nbytes
            memory[each] = allocate(dev, sizes[each], f"the temporary `{each.name}`")

        def work(step: _Step | LibraryCall) -> Work:
            if isinstance(step, LibraryCall):
                buffers = step.buffers
                return dev._driver.record_call(step, [memory[each] for each in buffers], list(map(shape, buffers)))
            kernel = self._compiled[step.kernel]
            if (dev._driver, kernel) not in self._loaded:
                for watcher in watchers:
                    watcher.loading(kernel, dev)
                self._loaded[dev._driver, kernel] = dev._driver.load(kernel)
            storages = [buffer.storage for buffer in step.kernel.buffers]
            return Dispatch(
                kernel,
                self._loaded[dev._driver, kernel],
                step.grid,
                tuple(memory[each] for each in storages),
                tuple(step.scalars[var] for var in step.kernel.scalars),
                sizes=tuple(sizes[each] for each in storages),
                temporaries=tuple(memory[each] for each in storages if each not in arrays),
                windows=tuple(
                    arrays[each]._window if each in arrays else Window(memory[each], sizes[each]) for each in storages
                ),
            )

        return dev, list(map(work, planned))


def _steps(plan: Stmt, scalars: Mapping[Var, Any]) -> Iterator[_Step | LibraryCall]:
    """The launches and library calls in order, without launches that have no block."""
    match plan:
        case Seq(stmts):
            for stmt in stmts:
                yield from _steps(stmt, scalars)
                if isinstance(stmt, Let):
                    scalars = {**scalars, stmt.var: evaluate(stmt.value, scalars)}
        case Let():
            pass
        case Allocate(_, body):
            yield from _steps(body, scalars)
        case For(var, extent, body):
            for value in range(evaluate_size(extent, scalars)):
                yield from _steps(body, {**scalars, var: var.dtype.numpy.type(value)})
        case If(condition, then, otherwise):
            yield from _steps(then if evaluate_size(condition, scalars) else otherwise, scalars)
        case Require(condition, message):
            if not evaluate_size(condition, scalars):
                values = ", ".join(f"{var.name} = {scalars[var]}" for var in in_order(condition.variables))
                raise ArgumentError(f"{message} ({values})")
        case Launch(kernel):
            grid = tuple(evaluate_size(extent, scalars) for extent in kernel.grid)
            if min(grid) > 0:
                yield _Step(kernel, grid, scalars)
        case LibraryCall():
            yield plan
        case _:
            raise InternalError(f"a host plan cannot hold `{plan}`")
