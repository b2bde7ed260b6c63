"""A kernel from a file. With its launch's sizes it is a module like any other, whose TIR has only the parameters."""

import math
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from crosswarp.argument_types import checked
from crosswarp.errors import ArgumentError
from crosswarp.frontends import cuda, glsl, opencl, spirv
from crosswarp.frontends.entry import Entry
from crosswarp.frontends.files import Files, read_bytes
from crosswarp.frontends.limits import refuse_impossible
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.arguments import Arguments
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.driver import Driver
from crosswarp.runtime.module import Module
from crosswarp.runtime.observe import observers
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir import stmt
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import ONE, ZERO, Var

Sizes = SupportsIndex | Iterable[SupportsIndex]
StrPath = str | os.PathLike[str]

_SUFFIXES = (".cu", ".cuh", ".cl", ".comp", ".spv")
_MODULES_KEPT = 32


@checked
def load_kernel(
    path: StrPath,
    entry: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[StrPath] = (),
    constants: Mapping[str, ArrayLike] | None = None,
) -> "Kernel":
    """A kernel of a `.cu`, `.cl`, `.comp` or `.spv` file. `entry` can be left out if the file has only one.

    `defines` are macros. `constants` gives CUDA's `__constant__` and `__device__` variables their first values.
    """
    if "\0" in os.fspath(path):
        raise ArgumentError(f"cannot read {os.fspath(path)!r}: a path cannot hold a NUL")
    file, suffix = Path(path).resolve(), Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ArgumentError(f"cannot tell the language of {path}; its name must end in {', '.join(_SUFFIXES)}")
    for name, value in (defines or {}).items():
        if not re.fullmatch(r"\w+(\([\w, ]*\))?", name) or "\n" in str(value):
            raise ArgumentError(f"{name!r}: {value!r} is not a macro's name with a value of one line")
    if (constants and not suffix.startswith(".cu")) or (defines and suffix == ".spv"):
        raise ArgumentError(f"a {suffix} file takes no {'constants' if constants else 'defines'}")
    if suffix == ".spv":
        return Kernel(file, spirv.read(file, read_bytes(file), entry))
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike | None) else list(include_dirs)
    if not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise ArgumentError(f"include_dirs is a list of paths, not {include_dirs!r}")
    macros = {name: int(value) if isinstance(value, bool) else value for name, value in (defines or {}).items()}
    files = Files(file, [Path(folder) for folder in folders], macros)
    if suffix == ".comp":
        source, binary = glsl.compiled(files)
        return Kernel(file, spirv.read(file, binary, entry, source))
    return Kernel(file, opencl.read(files, entry) if suffix == ".cl" else cuda.read(files, entry, constants or {}))


class Kernel:
    """Made by `cw.load_kernel`. Call it as `kernel(grid, block, *args)`, with the grid counted in blocks."""

    def __init__(self, path: Path, entry: Entry) -> None:
        self.path, self.name, self.kind = path, entry.linkage.entry, entry.kind
        self._entry = entry
        self._loaded: dict[object, Any] = {}
        self._module = lru_cache(_MODULES_KEPT)(self._make_module)

    def __call__(self, grid: Sizes, block: Sizes, *args: object, shared_bytes: Sizes = ()) -> None:
        self.bind(grid, block, shared_bytes=shared_bytes)(*args)

    def bind(
        self, grid: Sizes, block: Sizes, *, shared_bytes: Sizes = (), outputs: Sequence[str] | None = None
    ) -> Module:
        """A module that launches it with these sizes, for `cw.check` and `assert_conforms`.

        `shared_bytes` is CUDA's dynamic shared memory, or a size for each of OpenCL's `__local` parameters. `outputs`
        names the arrays that it writes, which are otherwise all that are not constant.
        """
        arrays = {each.name: each for each in self._entry.parameters if each.role == "array"}
        if outputs is None:
            outputs = [name for name, each in arrays.items() if each.writable]
        written = frozenset([outputs] if isinstance(outputs, str) else outputs)
        if unknown := written - arrays.keys():
            raise ArgumentError(f"`{self.name}` has no array `{min(unknown)}`; it has {', '.join(arrays)}")
        return self._module(_extents("grid", grid, 0), _extents("block", block, 1), self._shared(shared_bytes), written)

    def _shared(self, shared_bytes: Sizes) -> tuple[int, ...]:
        sizes = _whole_numbers("shared_bytes", shared_bytes, 0)
        names = [f"`{each.name}`" for each in self._entry.parameters if each.role == "shared"]
        names += ["its `extern __shared__` memory"] * self._entry.has_dynamic_shared
        if not names and not any(sizes):
            return ()
        if not names:
            raise ArgumentError(f"`{self.name}` takes no shared memory from its launch, so give no shared_bytes")
        if len(sizes) != len(names):
            raise ArgumentError(f"`{self.name}` needs shared_bytes, with a size for {' and for '.join(names)}")
        return sizes

    def _make_module(
        self, grid: tuple[int, ...], block: tuple[int, ...], shared: tuple[int, ...], written: frozenset[str]
    ) -> Module:
        entry = self._entry
        refuse_impossible(entry, grid, block, shared)
        params = tuple(
            Buffer(each.name, each.dtype, (ONE,)) if each.role == "array" else Var(each.name, each.dtype)
            for each in entry.parameters
            if each.role != "shared"
        )
        buffers = tuple(param for param in params if isinstance(param, Buffer))
        scalars = tuple(param for param in params if isinstance(param, Var))
        tir = stmt.Kernel(self.name, buffers, scalars, tuple(map(const, grid)), block, (), stmt.NOTHING)
        grouped = sorted(range(len(entry.parameters)), key=lambda place: entry.parameters[place].role)
        linkage = replace(entry.linkage, order=list(map(grouped.index, range(len(grouped)))), shared_bytes=shared)
        limits = {
            "max_threads_per_block": math.prod(block),
            "max_shared_memory_per_block": entry.static_shared_bytes(block) + sum(shared),
            "max_buffers": len(buffers),
            # CUDA's limit along x is 2**31 - 1 on every GPU.
            "max_blocks_per_axis": max(grid[self.kind == "cuda" :]),
        }
        needs = (*entry.needs, *(Need(name, const(min(amount, 2**63 - 1))) for name, amount in limits.items()))
        target, options = Target(self.kind), BuildOptions()
        compiled = CompiledKernel(tir, replace(entry.code(block), linkage=linkage), needs, target, options)
        # The stores tell assert_conforms which parameters are outputs.
        stores = (stmt.Store(each, (ZERO,), const(0, each.dtype)) for each in buffers if each.name in written)
        func = stmt.PrimFunc(self.name, params, stmt.seq(stores))
        module = _Launch(self, func, replace(func, body=stmt.Launch(tir)), compiled)
        for observer in observers:
            observer.built(module)
        return module

    def __repr__(self) -> str:
        spelled = (f"{each.name}: {each.dtype}{'[]' * (each.role != 'scalar')}" for each in self._entry.parameters)
        return f"<Kernel {self.name}({', '.join(spelled)}) for {self.kind}>"


class _Launch(Module):
    def __init__(self, kernel: Kernel, func: stmt.PrimFunc, plan: stmt.PrimFunc, compiled: CompiledKernel) -> None:
        super().__init__(func, plan, [compiled], compiled.target, compiled.options)
        self._path, self._shared_loads = kernel.path, kernel._loaded

    def _dispatches(self, bound: Arguments) -> Any:
        if bound.device.target.kind is not self.target.kind:
            raise ArgumentError(
                f"{self._path.name} runs on {self.target.kind} devices, but the arrays are on {bound.device}; "
                f'in a test, write @testing.parametrize_targets("{self.target.kind}")'
            )
        self._width = bound.device.capabilities.thread_warp_size
        return super()._dispatches(bound)

    def _load(self, driver: Driver, kernel: CompiledKernel) -> Any:
        """Launches of all sizes share one program, and so its `__device__` variables."""
        key = driver, self._width, kernel.code.binary
        if key not in self._shared_loads:
            self._shared_loads[key] = driver.load(
                replace(kernel, target=kernel.target.with_attrs(thread_warp_size=self._width))
            )
        return self._shared_loads[key]


def _whole_numbers(what: str, given: Sizes, least: int) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, Iterable) else (given,)))
    except TypeError:
        sizes = (-1,)
    if not all(least <= size < 2**31 for size in sizes):
        raise ArgumentError(f"{what} must be whole numbers from {least} to 2**31 - 1, not {given!r}")
    return sizes


def _extents(what: str, given: Sizes, least: int) -> tuple[int, ...]:
    if isinstance(given, NDArray):
        raise ArgumentError(f"a kernel is called as kernel(grid, block, *args), but the {what} is {given!r}")
    sizes = _whole_numbers(f"the {what}", given, least)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"the {what} has one to three sizes, not {given!r}")
    return (*sizes, 1, 1)[:3]
