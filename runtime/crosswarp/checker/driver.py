"""The emulated CUDA device."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from crosswarp.checker import toolchain
from crosswarp.checker.engine import load_engine
from crosswarp.checker.launch import MAX_RESIDENT_THREADS, MAX_THREADS_PER_BLOCK, Binary, Call, run
from crosswarp.checker.memory import Allocation, Memory
from crosswarp.checker.program import HARDWARE_WARP_SIZE, WARP_SIZES, Program, program_of, program_of_file
from crosswarp.errors import DeviceError, KernelFault
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.runtime.events import watchers
from crosswarp.target.capabilities import Capabilities
from crosswarp.tir.recursion import deep_recursion


class EmulatedDriver(Driver):
    name = "CUDA emulator (emulated on the CPU)"
    emulated = True
    capabilities = Capabilities(
        thread_warp_size=HARDWARE_WARP_SIZE,
        subgroup_barrier=True,
        subgroup_shuffle=True,
        integer_dot_product=True,
        grid_barrier=True,
        max_threads_per_block=MAX_THREADS_PER_BLOCK,
        max_resident_blocks=MAX_RESIDENT_THREADS // MAX_THREADS_PER_BLOCK,
        max_buffers=512,
        max_buffer_bytes=2**34,
    )

    def __init__(self, portable_fibers: bool = False) -> None:
        self.version = f"crosswarp, emulated with {toolchain.compiler()[1]}"
        self._portable_fibers = portable_fibers

    def offers(self, wanted: Capabilities) -> Capabilities:
        if wanted.thread_warp_size in WARP_SIZES:
            return replace(self.capabilities, thread_warp_size=wanted.thread_warp_size)
        return self.capabilities

    def allocate(self, nbytes: int) -> Memory:
        try:
            return Memory(Allocation(nbytes), 0, nbytes)
        except MemoryError:
            raise DeviceError(f"the CUDA emulator cannot allocate {nbytes} bytes of this machine's memory") from None

    def adopt(self, data: Bytes, written: Bytes | None) -> Memory:
        """Memory that starts as `data`. `written` has a flag for each byte."""
        memory = self.allocate(data.size)
        memory.data[:], memory.allocation.written = data, None if written is None else written.copy()
        return memory

    def written(self, memory: Memory) -> Bytes | None:
        return memory.allocation.written

    def view(self, memory: Memory, offset: int, nbytes: int) -> Memory:
        return Memory(memory.allocation, memory.start + offset, memory.start + offset + nbytes)

    def write(self, memory: Memory, host: Bytes) -> None:
        memory.data[:] = host
        memory.mark_written()

    def read(self, memory: Memory, host: Bytes) -> None:
        host[:] = memory.data

    @property
    def _is_checking(self) -> bool:
        return bool(watchers)

    def _program(self, kernel: CompiledKernel) -> Program:
        if kernel.lowered is None:
            return program_of_file(kernel)
        with deep_recursion():
            return program_of(kernel.lowered, kernel.source, kernel.target.capabilities.thread_warp_size)

    def load(self, kernel: CompiledKernel) -> Callable[[bool], Binary]:
        if kernel.code.binary is not None:
            warnings.warn(
                f"the binary that BuildOptions.compile made of kernel `{kernel.name}` was not executed: "
                "the CUDA emulator runs the kernel's source",
                stacklevel=1,
            )
        program = self._program(kernel)
        binary = cache(lambda instrumented: Binary(program, instrumented, load_engine(self._portable_fibers)))
        binary(self._instruments(kernel))
        return binary

    def _instruments(self, kernel: CompiledKernel) -> bool:
        """A kernel from a file is always instrumented, since it may wait on a volatile, or reach outside its arrays."""
        return self._is_checking or kernel.lowered is None

    def _call(self, dispatch: Dispatch) -> Call:
        kernel = dispatch.kernel
        return Call(
            *(dispatch.loaded(self._instruments(kernel)), dispatch.grid, kernel.block),
            kernel.signature.in_order(dispatch.buffers, dispatch.scalars),
            dynamic_shared_bytes=sum(kernel.shared_bytes),
            lenient=not self._is_checking,
        )

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def start() -> None:
            if findings := run(list(map(self._call, dispatches)), load_engine(self._portable_fibers)):
                raise KernelFault(findings)

        return start

    def sync(self) -> None:
        """A launch has ended by the time that its call returns."""
