"""NVIDIA GPUs, through CuPy.

Where there is no GPU its tests run it against a stand-in for CuPy, so it does as little as it can.
"""

import ctypes
import inspect
import math
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.backends.cuda import libraries as cuda_libraries
from crosswarp.backends.cuda import nvrtc, profiles
from crosswarp.backends.cuda.textures import linear_texture
from crosswarp.engine import cuda_c
from crosswarp.errors import ArgumentError, CompileError, DeviceError, InternalError, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.cuda_arguments import parameter_blocks
from crosswarp.runtime.cache import cached_file
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.runtime.profile import Profile
from crosswarp.target.profile_file import Node
from crosswarp.target.target import Target
from crosswarp.tir.dtype import SCALAR_NAMES
from crosswarp.tir.stmt import LibraryCall

# After one of these, such as an illegal address (700), every call fails until the process ends.
_FATAL_STATUSES = frozenset({700, 702, 710, 714, 715, 716, 717, 718, 719})
_DRIVER_TOO_OLD = 35


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return True


def discover() -> list["CudaDriver"]:
    if platform.system() == "Darwin":
        raise DeviceError("NVIDIA has no CUDA for macOS")
    # Importing CuPy takes half a second, which a machine with no GPU should not pay.
    if not _has_nvidia_driver():
        raise DeviceError("NVIDIA's driver (libcuda) is not installed; get it from your distribution or from NVIDIA")
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"CuPy cannot be imported ({error}); `pip install 'crosswarp[cuda]'`, "
            "or `crosswarp[cuda12]` for a GPU before sm_75 or a driver before 580"
        ) from None
    try:
        drivers = [CudaDriver(cupy, index) for index in range(cupy.cuda.runtime.getDeviceCount())]
    except RuntimeError as error:
        if getattr(error, "status", None) == _DRIVER_TOO_OLD:
            raise DeviceError(
                f"NVIDIA's driver is too old for this CuPy ({error}); update it, or with one from 525 on, "
                "`pip uninstall cupy-cuda13x` and `pip install 'crosswarp[cuda12]'`"
            ) from None
        raise DeviceError(f"CUDA does not start ({error}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES") from None
    if not drivers:
        raise DeviceError("NVIDIA's driver finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
    return drivers


def _is_cooperative(kernel: CompiledKernel) -> bool:
    return any(need.capability == "grid_barrier" for need in kernel.needs)


class CudaDriver(Driver):
    view_alignment = 1

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self._index = cupy, index
        self._cause_of_death: str | None = None
        runtime = cupy.cuda.runtime
        properties = runtime.getDeviceProperties(index)
        major, minor = divmod(runtime.driverGetVersion() // 10, 100)
        self.arch = f"sm_{properties['major']}{properties['minor']}"
        self._multiprocessors: int = properties["multiProcessorCount"]
        self.name = properties["name"].decode()
        self.cuda_major: int = major
        try:
            compiler = f"NVRTC {nvrtc.version(self.arch, major)}"
        except CompileError:  # It still loads CUBINs, and building from source says what to install.
            compiler = f"no NVRTC for {self.arch}"
        self.version = f"CUDA {major}.{minor}, {compiler}"
        document = {name: properties[name] for name in profiles.PROPERTIES if name in properties} | {
            "name": self.name,
            "driver": f"CUDA {major}.{minor}",
            "maxGridSize": list(properties["maxGridSize"]),
            "sharedMemPerBlockOptin": properties.get("sharedMemPerBlockOptin", 0),
            "cooperativeLaunch": bool(runtime.deviceGetAttribute(runtime.cudaDevAttrCooperativeLaunch, index)),
        }
        self._profile = profiles.read(Node(document, Path(self.name)))
        self.capabilities = self._profile.capabilities

    def describe(self) -> Profile:
        return self._profile

    @contextmanager
    def _trying_to(self, action: str) -> Iterator[None]:
        """Also puts the work on this device's default stream, whatever the caller's own use of CuPy has chosen."""
        if self._cause_of_death is not None:
            raise DeviceError(f"`{self.name}` is unusable until this process ends, after {self._cause_of_death}")
        try:
            with self._cupy.cuda.Device(self._index), self._cupy.cuda.Stream.null:
                yield
        except (RuntimeError, MemoryError) as error:
            if getattr(error, "status", None) in _FATAL_STATUSES:
                self._cause_of_death = str(error)
            raise DeviceError(f"`{self.name}` could not {action}: {error}") from None

    def most_shared_bytes(self, target: Target) -> int:
        return self._profile.most_shared_bytes()

    def allocate(self, nbytes: int) -> Any:
        with self._trying_to(f"allocate {nbytes} bytes"):
            return self._cupy.cuda.alloc(max(nbytes, 1))

    def view(self, memory: Any, offset: int, nbytes: int) -> Any:
        return memory + offset

    def write(self, memory: Any, host: Bytes) -> None:
        with self._trying_to("write an array"):
            memory.copy_from_host(host.ctypes.data, host.size)

    def read(self, memory: Any, host: Bytes) -> None:
        with self._trying_to("read an array"):
            memory.copy_to_host(host.ctypes.data, host.size)

    def share(self, memory: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self._cupy.ndarray(shape, dtype, memory)

    def load(self, kernel: CompiledKernel) -> Any:
        # Given the source, CuPy would compile it to flush denormals.
        if (binary := kernel.code.binary) is not None:
            cubin = cached_file([binary], ".cubin", lambda path: path.write_bytes(binary))
        elif cuda_c.is_ptx(kernel.source):  # The GPU's driver compiles it.
            cubin = cached_file([kernel.source], ".ptx", lambda path: path.write_bytes(kernel.source.encode()))
        else:
            arch = str(kernel.target.attrs.get("arch", self.arch))
            cubin = nvrtc.compile_cubin(kernel.source, arch, kernel.options.fast_math, kernel.name, self.cuda_major)
        with self._trying_to(f"load kernel `{kernel.name}`"):
            try:
                module = self._cupy.RawModule(path=str(cubin), enable_cooperative_groups=_is_cooperative(kernel))
                for symbol, data in kernel.variables.items():
                    if data:
                        self.write(module.get_global(symbol), np.frombuffer(data, np.uint8))
                return module.get_function(kernel.symbol)
            except RuntimeError as error:
                if getattr(error, "status", None) in _FATAL_STATUSES:
                    raise
                raise CompileError(f"`{self.name}` refused kernel `{kernel.name}`: {error}") from None

    def _check_grid(self, dispatch: Dispatch) -> None:
        """CuPy would run one block of an empty grid, and only part of a cooperative one that is too large."""
        name, blocks = dispatch.kernel.name, math.prod(dispatch.grid)
        if blocks == 0:
            raise InternalError(f"kernel `{name}` was to be launched with no block")
        if _is_cooperative(dispatch.kernel):
            occupancy = self._cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            with self._trying_to(f"inspect kernel `{name}`"):
                each = occupancy(
                    dispatch.loaded.kernel.ptr, math.prod(dispatch.kernel.block), sum(dispatch.kernel.shared_bytes)
                )
            if blocks > each * self._multiprocessors:
                raise UnsupportedError(
                    "grid_barrier",
                    f"kernel `{name}` has a grid barrier across {blocks} blocks, but `{self.name}` runs only "
                    f"{each * self._multiprocessors} of them at once; build it for this device, which splits it",
                )

    def _opt_in(self, dispatch: Dispatch) -> None:
        """Launches of several sizes share a function, so its limit is only ever raised."""
        if (nbytes := sum(dispatch.kernel.shared_bytes)) > 0:
            with self._trying_to(f"give kernel `{dispatch.kernel.name}` {nbytes} bytes of shared memory"):
                if nbytes > dispatch.loaded.max_dynamic_shared_size_bytes:
                    dispatch.loaded.max_dynamic_shared_size_bytes = nbytes

    def _arguments(self, dispatch: Dispatch) -> tuple[tuple[Any, ...], list[Any]]:
        """And what must live as long as they do. CuPy copies a NumPy scalar's bytes, and those of an array of one."""
        signature, targets = dispatch.kernel.signature, list(dispatch.buffers)
        for i, param in enumerate(signature.with_role("array")):
            if param.image and param.image.view != "BUFFER":
                raise UnsupportedError("textures", f"`{param.name}` is a cw.Texture, which only the emulator takes")
            if param.image:
                with self._trying_to(f"make a texture of `{param.name}`"):
                    targets[i] = linear_texture(self._cupy, targets[i], dispatch.shapes[i], dispatch.dtypes[i])
        addresses = [np.uint64(each.ptr) for each in targets]
        arguments = []
        blocks = parameter_blocks(signature, addresses, dispatch.scalars)
        for block, value in zip(blocks, signature.in_order(addresses, dispatch.scalars), strict=False):
            for offset, address in block.addresses.items():
                block.data[offset : offset + address.nbytes] = address.tobytes()
            is_plain = value.dtype.name in SCALAR_NAMES
            arguments.append(value if is_plain else np.frombuffer(bytes(block.data), f"V{len(block.data)}"))
        return tuple(arguments), targets

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        for dispatch in dispatches:
            self._opt_in(dispatch)
            self._check_grid(dispatch)
        launches = [(each, *self._arguments(each)) for each in dispatches]

        def run() -> None:
            with self._trying_to("launch a kernel"):
                for dispatch, arguments, _ in launches:
                    shared = {"shared_mem": sum(sizes)} if (sizes := dispatch.kernel.shared_bytes) else {}
                    dispatch.loaded(dispatch.grid, dispatch.kernel.block, arguments, **shared)

        return run

    def record_call(
        self, call: LibraryCall, memory: Sequence[Any], shapes: Sequence[tuple[int, ...]]
    ) -> Callable[[], None]:
        functions = cuda_libraries.FUNCTIONS
        if call.name not in functions:
            if not any(name.startswith(f"{call.library}.") for name in functions):
                return super().record_call(call, memory, shapes)
            raise ArgumentError(f"there is no library function `{call.name}`; there are {', '.join(functions)}")
        options = dict(call.options)
        try:
            inspect.signature(functions[call.name]).bind(self._cupy, *memory, **options)
        except TypeError as error:
            raise ArgumentError(f"`{call.name}` {error}") from None
        with self._trying_to(f"prepare `{call.name}`"):
            layouts = zip(shapes, call.buffers, memory, strict=True)
            arrays = [self._cupy.ndarray(shape, buffer.dtype.numpy, pointer) for shape, buffer, pointer in layouts]
            start = functions[call.name](self._cupy, *arrays, **options)

        def run() -> None:
            with self._trying_to(f"call `{call.name}`"):
                start()

        return run

    def sync(self) -> None:
        with self._trying_to("finish its work"):
            self._cupy.cuda.runtime.deviceSynchronize()
