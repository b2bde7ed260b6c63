"""Compile a program, and launch it in the engine."""

import _ctypes
import ctypes
import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.checker import toolchain
from crosswarp.checker.dynamic_shared import DYNAMIC_SHARED, MAX_SHARED_BYTES
from crosswarp.checker.engine import Access, Argument, Buffer, Engine, Fault, Launch
from crosswarp.checker.explain import Array, Scene, explain
from crosswarp.checker.memory import Memory, join_overlapping
from crosswarp.checker.program import WARP_SIZES, Program
from crosswarp.engine.findings import FAULTS_KEPT, TRUNCATED, Finding
from crosswarp.errors import CompileError, KernelFault, UnsupportedError

MAX_THREADS_PER_BLOCK = 1024
MAX_RESIDENT_THREADS = 2**17
"""In a launch with a grid barrier, where every thread needs a stack at once."""

_ACCESSES_TRACED = 2**20
_STACK_BYTES = 128 * 1024 + 320  # The odd part keeps the tops of the stacks out of one another's cache sets.
_HANDWRITTEN_STACK_BYTES = 3 * toolchain.MAX_FRAME_BYTES + 320  # Only what a thread touches takes memory.


class Binary:
    """A program, compiled either to run fast or to be instrumented."""

    def __init__(self, program: Program, instrumented: bool, engine: Engine) -> None:
        self.program, self.instrumented = program, instrumented
        source = program.instrumented_source if instrumented else program.source
        handwritten = program.listing is not None
        self.path = toolchain.build_kernel(source, program.symbol, instrumented, engine.path, handwritten)
        self.variables = toolchain.device_variables(self.path) if handwritten else []
        try:
            library = _load_privately(self.path) if self.variables else ctypes.CDLL(str(self.path))
        except OSError as error:
            raise CompileError(f"the CUDA emulator cannot load kernel `{program.name}`: {error}") from None
        # Each library takes several of the mappings that a process may have, and a fuzzer loads thousands.
        weakref.finalize(self, _ctypes.dlclose, library._handle).atexit = False
        self.image = ctypes.addressof(ctypes.c_char.in_dll(library, "__cw_image"))
        needs_shared = instrumented or program.cooperative
        shared = toolchain.shared_variables(self.path) if needs_shared else []
        self.shared = [each for each in shared if each[0] != toolchain.GUARD]
        self.guards = [offset for name, offset, _ in shared if name == toolchain.GUARD]


def _load_privately(path: Path) -> ctypes.CDLL:
    """The loader would give two users of one file the same variables."""
    with tempfile.TemporaryDirectory() as folder:
        return ctypes.CDLL(shutil.copy(path, folder))


@dataclass(frozen=True)
class Call:
    binary: Binary
    grid: Sequence[int]
    block: Sequence[int]
    arguments: Sequence[Memory | np.generic]
    on_trace: Callable[[Any, tuple[list[Array], list[Array]]], None] | None = None
    """Is given the first accesses of an instrumented launch, and its global and shared arrays."""
    dynamic_shared_bytes: int = 0
    lenient: bool = False
    """Whether an instrumented launch reports only the faults that end it."""


def run(calls: Sequence[Call], engine: Engine) -> list[Finding]:
    """Runs the calls in order, up to the first that has findings. Too many to list raise KernelFault, which says so."""

    def work(launch: Callable[[Launch, str], None]) -> list[Finding]:
        faults = (Fault * (FAULTS_KEPT + 1))()
        return next(filter(None, (_run_one(call, launch, faults) for call in calls)), [])

    return engine.interruptibly(work)


def _run_one(call: Call, launch: Callable[[Launch, str], None], faults: Any) -> list[Finding]:
    binary, program = call.binary, call.binary.program
    _check_limits(call)
    memories = [argument for argument in call.arguments if isinstance(argument, Memory)]
    joined = join_overlapping(memories)
    sizes = program.element_bytes
    names = [program.buffers[min(members, key=lambda i: memories[i].start)] for _, members in joined]
    globals_ = [_buffer(memory, sizes.get(name, 4)) for name, (memory, _) in zip(names, joined, strict=True)]
    shareds = [Buffer(offset, size, None, sizes.get(name, 4)) for name, offset, size in _shared(call)]
    variables = [Buffer(address, size, None, 4) for _, address, size in binary.variables]
    homes = {
        i: Argument(n, memories[i].start - whole.start) for n, (whole, members) in enumerate(joined) for i in members
    }
    pointers = (homes[i] for i in range(len(memories)))
    arguments = [
        next(pointers) if isinstance(argument, Memory) else Argument(-1, int.from_bytes(argument.tobytes(), "little"))
        for argument in call.arguments
    ]
    wanted = Launch(
        *(binary.image, tuple(call.grid), tuple(call.block), program.warp_size),
        _HANDWRITTEN_STACK_BYTES if program.listing else _STACK_BYTES + 4096 * math.ceil(program.local_bytes / 2048),
        *(binary.instrumented, program.cooperative, program.fences_global is not None),
        *((Buffer * len(globals_))(*globals_), len(globals_), (Buffer * len(shareds))(*shareds), len(shareds)),
        *((Argument * len(arguments))(*arguments), len(arguments), faults, len(faults)),
    )
    wanted.variables, wanted.variable_count = (Buffer * len(variables))(*variables), len(variables)
    wanted.guards, wanted.guard_count = (ctypes.c_int64 * len(binary.guards))(*binary.guards), len(binary.guards)
    wanted.lenient = call.lenient
    if call.on_trace:
        trace = np.zeros(_ACCESSES_TRACED, np.dtype(Access))
        wanted.trace, wanted.trace_capacity = trace.ctypes.data_as(ctypes.POINTER(Access)), len(trace)
    launch(wanted, program.name)
    if not binary.instrumented:
        for memory in memories:
            memory.mark_written()  # Nobody saw which bytes were, and a later finding must not be a false one.
    if not wanted.fault_count and not call.on_trace:
        return []
    arrays = (
        [Array(name, buffer.size) for name, buffer in zip(names, globals_, strict=True)]
        + [Array(name, size) for name, _, size in binary.variables],
        [Array(name, size) for name, _, size in _shared(call)],
    )
    if call.on_trace and not wanted.fault_count:
        call.on_trace(trace[: wanted.trace_count], arrays)
        return []
    scene = Scene(program, binary.path, call.grid, call.block, *arrays, len(variables))
    if wanted.fault_count > FAULTS_KEPT:
        raise KernelFault(explain(faults[:FAULTS_KEPT], scene), TRUNCATED)
    return explain(faults[: wanted.fault_count], scene)


def _shared(call: Call) -> list[tuple[str, int, int]]:
    dynamic = call.binary.program.dynamic_shared
    return [
        (dynamic, offset, call.dynamic_shared_bytes) if dynamic and name == DYNAMIC_SHARED else (name, offset, size)
        for name, offset, size in call.binary.shared
    ]


def _buffer(memory: Memory, element: int) -> Buffer:
    written = memory.allocation.written
    flags = None if written is None else written.ctypes.data + memory.start
    return Buffer(memory.allocation.address + memory.start, memory.stop - memory.start, flags, element)


def _check_limits(call: Call) -> None:
    program, threads = call.binary.program, math.prod(call.block)
    resident = threads * math.prod(call.grid) if program.cooperative else 0
    shared = sum(size for _, _, size in _shared(call)) if program.listing else 0
    for capability, passed, wanted, offered in (
        ("thread_warp_size", program.warp_size not in WARP_SIZES, f"warps of {program.warp_size}", "4 to 64"),
        ("max_threads_per_block", threads > MAX_THREADS_PER_BLOCK, f"blocks of {threads}", MAX_THREADS_PER_BLOCK),
        ("grid_barrier", resident > MAX_RESIDENT_THREADS, f"{resident} threads at once", MAX_RESIDENT_THREADS),
        (
            "max_shared_memory_per_block",
            shared > MAX_SHARED_BYTES,
            f"{shared} bytes of shared memory",
            MAX_SHARED_BYTES,
        ),
    ):
        if passed:
            message = f"kernel `{program.name}` needs {wanted}, but the CUDA emulator has {offered}"
            raise UnsupportedError(capability, message)
