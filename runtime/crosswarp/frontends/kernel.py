"""A kernel from a file. With the sizes of a launch, it gives a module."""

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
from crosswarp.engine.launch import WIDTHS
from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.frontends import cuda, glsl, hlsl, opencl, ptx, slang, spirv, wgsl
from crosswarp.frontends.interface import Entry, FrontEnd, Request, StrPath
from crosswarp.frontends.limits import refuse_impossible
from crosswarp.frontends.strings import as_file
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.signature import Signature
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.events import observers
from crosswarp.runtime.module import Module
from crosswarp.runtime.single_launch import SingleLaunch
from crosswarp.target.needs import Need
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.construct import const

Sizes = SupportsIndex | Iterable[SupportsIndex]

_OF_SHADERS = ("constants", "subgroup_size")
FRONT_ENDS = {
    ".cu": FrontEnd(cuda.read, takes=("defines", "constants")),
    ".cuh": FrontEnd(cuda.read, takes=("defines", "constants")),
    ".ptx": FrontEnd(ptx.read),
    ".cl": FrontEnd(opencl.read, takes=("defines",)),
    ".comp": FrontEnd(glsl.read, takes=("defines", *_OF_SHADERS)),
    ".glsl": FrontEnd(glsl.read, takes=("defines", *_OF_SHADERS)),
    ".hlsl": FrontEnd(hlsl.read, takes=("defines", *_OF_SHADERS)),
    ".slang": FrontEnd(slang.read, takes=("defines", *_OF_SHADERS)),
    ".wgsl": FrontEnd(wgsl.read, takes=_OF_SHADERS),
    ".spv": FrontEnd(spirv.read, takes=_OF_SHADERS),
}
_MODULES_KEPT = 32


@checked
def load_kernel(
    path: StrPath,
    entry: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[StrPath] = (),
    constants: Mapping[str, ArrayLike] | Mapping[int, ArrayLike] | Mapping[str | int, ArrayLike] | None = None,
    subgroup_size: int | None = None,
) -> "Kernel":
    """A kernel of a file in CUDA, PTX, OpenCL C, GLSL, HLSL, Slang, WGSL or SPIR-V. `entry` chooses among several.

    `defines` are macros. `constants` gives CUDA's `__constant__` and `__device__` variables their first values,
    and sets a shader's specialization constants, by name or by id. `subgroup_size` is for a shader whose program
    requires that size of its pipeline.
    """
    if "\0" in os.fspath(path):
        raise ArgumentError(f"cannot read {os.fspath(path)!r}: a path cannot hold a NUL")
    file, suffix = Path(path).resolve(), Path(path).suffix.lower()
    if suffix not in FRONT_ENDS:
        raise ArgumentError(f"cannot tell the language of {path}; its name must end in {', '.join(FRONT_ENDS)}")
    for name, value in (defines or {}).items():
        if not re.fullmatch(r"\w+(\([\w, ]*\))?", name) or "\n" in str(value):
            raise ArgumentError(f"{name!r}: {value!r} is not a macro's name with a value of one line")
    for option, given in (("constants", constants), ("defines", defines), ("subgroup_size", subgroup_size)):
        if given and option not in FRONT_ENDS[suffix].takes:
            raise ArgumentError(f"a {suffix} file takes no {option}")
    if subgroup_size not in (None, *WIDTHS):
        raise ArgumentError(f"subgroup_size is a power of two up to {WIDTHS[-1]}, not {subgroup_size}")
    found = FRONT_ENDS[suffix].read(Request(file, entry, defines or {}, include_dirs, constants or {}))
    if subgroup_size is not None:
        found = replace(found, needs=(*found.needs, Need("thread_warp_size", const(subgroup_size))))
    return Kernel(file, found)


@checked
def load_source(
    text: str,
    language: str,
    entry: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[StrPath] = (),
    constants: Mapping[str, ArrayLike] | Mapping[int, ArrayLike] | Mapping[str | int, ArrayLike] | None = None,
    subgroup_size: int | None = None,
) -> "Kernel":
    """As `load_kernel`, for a string. `language` is cuda, ptx, opencl, glsl, hlsl, slang or wgsl.

    Findings cite the lines of the text, in a copy of it in the kernel cache.
    """
    path = as_file(text, language)
    return load_kernel(
        path, entry, defines=defines, include_dirs=include_dirs, constants=constants, subgroup_size=subgroup_size
    )


class Kernel:
    """From `cw.load_kernel` or `cw.load_source`. Call it as `kernel(grid, block, *args)`, with the grid in blocks."""

    def __init__(self, path: Path, entry: Entry) -> None:
        self.path, self.name, self.kind = path, entry.signature.name, entry.kind
        self._entry = entry
        try:
            self._target = Target(entry.kind)
        except ArgumentError as error:
            raise DeviceError(f"{path.name} needs the {entry.kind} back end: {error}") from None
        self._loaded: dict[object, Any] = {}
        self._module = lru_cache(_MODULES_KEPT)(self._make_module)

    def __call__(
        self, grid: Sizes, block: Sizes, *args: object, shared_bytes: Sizes = (), device: Device | None = None
    ) -> None:
        if self._entry.incomplete:
            raise ArgumentError(self._entry.incomplete)
        self.bind(grid, block, shared_bytes=shared_bytes, device=device)(*args)

    def bind(
        self,
        grid: Sizes,
        block: Sizes,
        *,
        shared_bytes: Sizes = (),
        outputs: Sequence[str] | None = None,
        device: Device | None = None,
    ) -> Module:
        """A module that launches it with these sizes, for `cw.check` and `assert_conforms`.

        `shared_bytes` is CUDA's dynamic shared memory, or a size for each of OpenCL's `__local` parameters. `outputs`
        names the arrays that it writes, which are otherwise all that are not constant. `device` is where a kernel that
        takes no array runs, and can be left out if the machine has only one of its kind.
        """
        if not isinstance(device, Device | None):
            raise ArgumentError(f"{device!r} is not a device; get one from cw.device or cw.devices")
        arrays = {each.name: each for each in self._entry.signature.with_role("array")}
        if outputs is None:
            outputs = [name for name, each in arrays.items() if each.written]
        written = frozenset([outputs] if isinstance(outputs, str) else outputs)
        if unknown := written - arrays.keys():
            raise ArgumentError(f"`{self.name}` has no array `{min(unknown)}`; it has {', '.join(arrays)}")
        sizes = _extents("grid", grid, 0), _extents("block", block, 1), self._shared(shared_bytes)
        # Devices are equal whatever their targets say.
        return self._module(*sizes, written, device, device and device.target)

    def _shared(self, shared_bytes: Sizes) -> tuple[int, ...]:
        sizes = _whole_numbers("shared_bytes", shared_bytes, 0)
        names = [f"`{each.name}`" for each in self._entry.signature.with_role("shared")]
        names += ["its `extern __shared__` memory"] * self._entry.has_dynamic_shared
        if not names and not any(sizes):
            return ()
        if not names:
            raise ArgumentError(f"`{self.name}` takes no shared memory from its launch, so give no shared_bytes")
        if len(sizes) != len(names):
            raise ArgumentError(f"`{self.name}` needs shared_bytes, with a size for {' and for '.join(names)}")
        return sizes

    def _make_module(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        shared: tuple[int, ...],
        written: frozenset[str],
        device: Device | None,
        _: Target | None,
    ) -> Module:
        entry, dimensions = self._entry, max(len(grid), len(block)) if self.kind == "opencl" else 3
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        refuse_impossible(entry, grid, block, shared)
        parameters = tuple(replace(each, written=each.name in written) for each in entry.signature.parameters)
        signature = replace(entry.signature, parameters=parameters)
        limits = {
            "max_threads_per_block": math.prod(block),
            "max_shared_memory_per_block": entry.static_shared_bytes(block) + sum(shared),
            "max_buffers": _buffers(signature),
            # Along x, CUDA and OpenCL take any grid that gets here. Vulkan has a limit of its own, in its profile.
            "max_blocks_per_axis": max(grid[1:]),
        }
        needs = (*entry.needs, *(Need(name, const(min(amount, 2**63 - 1))) for name, amount in limits.items()))
        kernel = CompiledKernel(
            *(signature, tuple(map(const, grid)), block, entry.code(block), needs, self._target, BuildOptions()),
            shared_bytes=shared,
            files=entry.files,
            dimensions=dimensions,
            variables=entry.variables,
        )
        module = Module(SingleLaunch(kernel, self.path, self._loaded, device))
        for observer in observers:
            observer.built(module)
        return module

    def __repr__(self) -> str:
        parameters = self._entry.signature.parameters
        spelled = (f"{each.name}: {each.dtype}{'[]' * (each.role != 'scalar')}" for each in parameters)
        return f"<Kernel {self.name}({', '.join(spelled)}) for {self.kind}>"


def _buffers(signature: Signature) -> int:
    """A shader's images have limits of their own, and the arrays that it takes by address have none."""
    if signature.layout is None:
        return len(signature.with_role("array"))
    return sum(place.offset is None and place.image is None for place in signature.places_of("array"))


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
    return sizes
