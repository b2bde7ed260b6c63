"""The host's own cores. Blocks are spread over them by OpenMP, if the compiler has it, as `OMP_NUM_THREADS` says."""

import ctypes
import math
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.backends.cpu.compiler import CCompiler
from crosswarp.backends.cpu.emitter import ALIGNMENT, heap_allocations
from crosswarp.errors import CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.cache import cached_file
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.tir.evaluate import evaluate_size


def _processor_name() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", info.read_text("utf-8", "replace") if info.exists() else "", re.M)
    return model[1].strip() if model else platform.processor() or platform.machine()


class CpuDriver(Driver):
    def __init__(self, assumed: Capabilities) -> None:
        self._compiler = compiler = CCompiler()
        self.name = _processor_name()
        self.version = compiler.version
        self.capabilities = replace(
            assumed,
            float16=compiler.defines("__FLT16_MAX__"),
            vector_bytes=64 if compiler.defines("__AVX512F__") else 32 if compiler.defines("__AVX__") else 16,
        )

    def allocate(self, nbytes: int) -> Bytes:
        try:
            raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            raise DeviceError(f"the host could not allocate {nbytes} bytes") from None
        return self.view(raw, -raw.ctypes.data % ALIGNMENT, nbytes)

    def view(self, memory: Bytes, offset: int, nbytes: int) -> Bytes:
        return memory[offset : offset + nbytes]

    def write(self, memory: Bytes, host: Bytes) -> None:
        memory[: host.size] = host

    def read(self, memory: Bytes, host: Bytes) -> None:
        host[:] = memory[: host.size]

    def share(self, memory: Bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return np.ndarray(shape, dtype, memory)

    def load(self, kernel: CompiledKernel) -> Any:
        if (binary := kernel.code.binary) is not None:
            library = cached_file([binary], ".so", lambda path: path.write_bytes(binary))
        else:
            processor = str(kernel.target.attrs.get("mcpu", ""))
            library = self._compiler.compile(kernel.source, kernel.name, kernel.options.fast_math, processor)
        try:
            return ctypes.CDLL(str(library))[kernel.symbol]
        except (OSError, AttributeError) as error:
            raise CompileError(f"kernel `{kernel.name}` was compiled, but cannot be loaded: {error}") from None

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        calls = [_Call(dispatch) for dispatch in dispatches]

        def run() -> None:
            for call in calls:
                if call.entry(call.arguments, call.sizes):
                    raise DeviceError(call.complaint())

        return run

    def sync(self) -> None:
        """A launch has finished when it returns."""


class _Call:
    """One launch, as the entry that `emitter` describes takes it."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._kernel = kernel = dispatch.kernel.tir
        self._values = [*dispatch.buffers, *map(np.array, dispatch.scalars)]
        scalars = dict(zip(kernel.scalars, dispatch.scalars, strict=True))
        self._heap = {
            buffer: math.prod(max(evaluate_size(extent, scalars), 0) for extent in buffer.shape) * buffer.dtype.nbytes
            for buffer in heap_allocations(kernel)
        }
        if any(nbytes >= 2**62 for nbytes in self._heap.values()):
            raise DeviceError(self.complaint())
        sizes = [*dispatch.grid, *((nbytes // ALIGNMENT + 1) * ALIGNMENT for nbytes in self._heap.values())]
        self.entry = dispatch.loaded
        self.arguments = (ctypes.c_void_p * len(self._values))(*(value.ctypes.data for value in self._values))
        self.sizes = (ctypes.c_int64 * len(sizes))(*sizes)

    def complaint(self) -> str:
        wanted = ", ".join(f"{nbytes} bytes for `{buffer.name}`" for buffer, nbytes in self._heap.items())
        return f"kernel `{self._kernel.name}` ran out of memory; on each core it needs {wanted}"
