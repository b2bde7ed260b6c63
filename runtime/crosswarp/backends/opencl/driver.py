"""OpenCL devices, through pyopencl."""

import ctypes
import itertools
import operator
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyopencl as cl

from crosswarp.backends.opencl import images, profiles
from crosswarp.backends.opencl.limits import TOO_LARGE, KernelLimits
from crosswarp.backends.opencl.profile import ATOMIC_QUERIES, MINIMUMS, OpenCLProfile
from crosswarp.errors import CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.opencl_images import texels
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.profile_file import Node

_HOW_TO_GET_ONE = (
    "install your GPU vendor's OpenCL driver, or for the CPU `apt install pocl-opencl-icd` "
    "(without root, `pip install 'pyopencl[pocl]'`)"
)
_SUB_GROUP_SIZES_INTEL = 0x4108
_REPEATED = "clBuildProgram failed: BUILD_PROGRAM_FAILURE - "
MOST_IN_FLIGHT = 1024
"""Calls. A driver may queue them without limit, and its memory would grow with them."""


@contextmanager
def _pinning_pocl() -> Iterator[None]:
    """Left alone, Linux often wakes PoCL's threads on one core, which halves the speed of a short kernel.

    PoCL pins thread i to core i, so this is only for a process that has every core and a thread for each. It reads the
    variable as it starts; child processes, which may have fewer threads, must not inherit it.
    """
    cores = os.cpu_count()
    has_all = hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == cores
    counts = {os.environ.get(name, str(cores)) for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")}
    pin = has_all and counts == {str(cores)} and "POCL_AFFINITY" not in os.environ
    if pin:
        os.environ["POCL_AFFINITY"] = "1"
    try:
        yield
    finally:
        if pin:
            del os.environ["POCL_AFFINITY"]


@_pinning_pocl()
def discover() -> list[Driver]:
    """GPUs first, then by the platform's name, since the loader's own order follows a directory listing."""
    drivers: list[OpenCLDriver] = []
    problems: list[str] = []
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise DeviceError(f"no OpenCL platform is installed ({error}); {_HOW_TO_GET_ONE}") from None
    for platform in platforms:
        try:
            drivers += [OpenCLDriver(each) for each in platform.get_devices() if each.compiler_available]
        except cl.Error as error:
            problems.append(f" ({error})")
    if not drivers:
        raise DeviceError(f"no OpenCL platform has a working device{''.join(problems)}; {_HOW_TO_GET_ONE}")
    return [*sorted(drivers, key=lambda driver: (driver.capabilities.device_class == "cpu", driver.version))]


def _pinnable_widths(device: cl.Device) -> tuple[int, ...]:
    """The subgroup widths that a kernel can insist on. Without that, the compiler picks one for each kernel."""
    if not {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= set(device.extensions.split()):
        return ()
    # pyopencl does not know this query, so ask the loader that it is linked with. Windows finds it only by name.
    try:
        query = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else cl._cl.__file__).clGetDeviceInfo
    except (OSError, AttributeError):
        return ()
    widths = (ctypes.c_size_t * 32)()
    room = ctypes.c_size_t(ctypes.sizeof(widths))
    status = query(ctypes.c_void_p(device.int_ptr), _SUB_GROUP_SIZES_INTEL, room, widths, None)
    return tuple(width for width in widths if width > 1) if status == 0 else ()


def _document(device: cl.Device) -> dict[str, Any]:
    """All that we ask of a device, as `clinfo --json` would write it."""
    answers: dict[str, Any] = {"CL_DEVICE_SUB_GROUP_SIZES_INTEL": list(_pinnable_widths(device))}
    if "cl_khr_fp16" not in device.extensions.split():
        answers["CL_DEVICE_HALF_FP_CONFIG"] = {"raw": 0}
    if device.version < "OpenCL 3":
        answers |= {name: {"raw": 0} for name in ATOMIC_QUERIES}
    for name, least in MINIMUMS.items():
        if name not in answers and name != "CL_PLATFORM_NAME":
            value = getattr(device, name.removeprefix("CL_").removeprefix("DEVICE_").lower())
            value = list(value) if isinstance(least, tuple) else type(least)(value)
            answers[name] = {"raw": value} if name in profiles.BIT_FIELDS else value
    return {"platforms": [{"CL_PLATFORM_NAME": device.platform.name}], "devices": [{"online": [answers]}]}


def _with_own_lines(log: str, source: str) -> str:
    """NVIDIA's compiler cites the lines of the whole text, whatever its `#line` directives say."""

    def own(cited: re.Match[str]) -> str:
        before = source.split("\n")[: int(cited[1]) - 1]
        for distance, line in enumerate(reversed(before)):
            if directive := re.fullmatch(r'#line (\d+) "(.*)"', line):
                return f"{directive[2]}:{int(directive[1]) + distance}"
        return cited[0]

    return re.sub(r"<kernel>:(\d+)", own, log)


@dataclass(frozen=True)
class _Memory:
    buffer: cl.Buffer
    whole: cl.Buffer
    """OpenCL has no sub-buffer of a sub-buffer."""
    offset: int = 0


@dataclass
class _Loaded:
    kernel: cl.Kernel
    limits: KernelLimits
    arguments_from: object = None
    """Stands for the launch whose arguments the kernel holds. Most calls repeat the last, and need not set them."""


class _Launch:
    def __init__(self, context: cl.Context, dispatch: Dispatch, earlier: "_Launch | None") -> None:
        """`earlier` launches the same kernel in the same recording, as the step before does in a scan."""
        kernel, buffers = dispatch.kernel, [memory.buffer for memory in dispatch.buffers]
        self.kernel = kernel
        self.loaded: _Loaded = dispatch.loaded
        self.token, self.local_size = object(), kernel.block[: kernel.dimensions]
        self.global_size = tuple(map(operator.mul, dispatch.grid, self.local_size))
        self._kept_alive = dispatch.buffers
        self.images: list[images.Image] = []
        for i, param in enumerate(kernel.signature.with_role("array")):
            if param.image:
                held = texels(param.image, dispatch.shapes[i], dispatch.dtypes[i])
                self.images.append(images.Image(context, param.image, held, buffers[i]))
                buffers[i] = self.images[-1].handle
        scalars = (
            images.sampler(context, each.item()) if param.is_sampler else each.tobytes()
            for param, each in zip(kernel.signature.with_role("scalar"), dispatch.scalars, strict=True)
        )
        self._arguments = kernel.signature.in_order(buffers, scalars, map(cl.LocalMemory, kernel.shared_bytes))
        self._changes = [
            (index, argument)
            for index, argument in enumerate(self._arguments)
            if earlier is None or argument != earlier._arguments[index]
        ]

    def set_arguments(self) -> None:
        """The launches of a recording run in order and under a lock, so the kernel still holds the earlier one's."""
        self.loaded.arguments_from = None
        for index, argument in self._changes:
            if isinstance(argument, bytes):  # `set_arg` takes 12 µs to rule out every other kind of argument.
                self.loaded.kernel._set_arg_buf(index, argument)  # type: ignore[attr-defined]
            else:
                self.loaded.kernel.set_arg(index, argument)
        self.loaded.arguments_from = self.token


class OpenCLDriver(Driver):
    def __init__(self, device: cl.Device) -> None:
        self._device = device
        self._profile = profiles.read(Node(_document(device), Path(device.name)))
        self._launching = threading.Lock()
        self._must_wait = itertools.cycle([False] * (MOST_IN_FLIGHT - 1) + [True])
        self.name, self.version = self._profile.device, self._profile.driver
        self.capabilities = self._profile.capabilities

    def describe(self) -> OpenCLProfile:
        return self._profile

    def offers(self, wanted: Capabilities) -> Capabilities:
        return self._profile.at_width(wanted.thread_warp_size)

    def _failure(self, action: str, error: Exception) -> DeviceError:
        return DeviceError(f"OpenCL device `{self.name}` could not {action}: {error}")

    @contextmanager
    def _trying_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise self._failure(action, error) from None

    @cached_property
    def _context(self) -> cl.Context:
        # Held here, since on Intel's runtime a queue does not keep its context valid.
        with self._trying_to("start"):
            return cl.Context([self._device])

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        with self._trying_to("start"):
            return cl.CommandQueue(self._context)

    def allocate(self, nbytes: int) -> _Memory:
        with self._trying_to(f"allocate {nbytes} bytes"):
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
        return _Memory(buffer, buffer)

    def view(self, memory: _Memory, offset: int, nbytes: int) -> _Memory:
        if nbytes == 0:
            return self.allocate(0)
        start = memory.offset + offset
        with self._trying_to(f"view {nbytes} bytes at {start}"):
            return _Memory(memory.whole.get_sub_region(start, nbytes), memory.whole, start)

    def write(self, memory: _Memory, host: Bytes) -> None:
        with self._trying_to("write an array"):
            cl.enqueue_copy(self._queue, memory.buffer, host)

    def read(self, memory: _Memory, host: Bytes) -> None:
        with self._trying_to("read an array"):
            cl.enqueue_copy(self._queue, host, memory.buffer)

    def compiler_input(self, kernel: CompiledKernel) -> tuple[bytes, str]:
        return super().compiler_input(kernel)[0], " ".join(self._profile.build_options(kernel))

    def _built(self, kernel: CompiledKernel, options: list[str]) -> Any:
        if kernel.code.binary is not None:
            return cl.Program(self._context, [self._device], [kernel.code.binary]).build(options)
        try:
            return cl.Program(self._context, kernel.source).build(options)
        except cl.Error:
            # A driver takes a file for OpenCL C 1.2 unless it is told otherwise.
            major = self._device.version.removeprefix("OpenCL ")[0]
            if kernel.lowered or major == "1" or any(each.startswith("-cl-std") for each in options):
                raise
            with suppress(cl.Error):
                return cl.Program(self._context, kernel.source).build([*options, f"-cl-std=CL{major}.0"])
            raise

    def load(self, kernel: CompiledKernel) -> _Loaded:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)  # Some drivers log every success.
                program = self._built(kernel, self._profile.build_options(kernel))
            made = cl.Kernel(program, kernel.symbol)
            vars(made)["is_crosswarps"] = True  # So that `--watch=pyopencl` passes over it.
        except cl.Error as error:
            log = _with_own_lines(str(error).replace(_REPEATED, ""), kernel.source)
            raise CompileError(f"OpenCL device `{self.name}` refused kernel `{kernel.name}`:\n{log}") from None
        with self._trying_to(f"give the limits of kernel `{kernel.name}`"):
            return _Loaded(made, KernelLimits(made, self._device))

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        queue, enqueue, lock, must_wait = self._queue, cl.enqueue_nd_range_kernel, self._launching, self._must_wait
        launches: list[_Launch] = []
        latest: dict[int, _Launch] = {}
        for dispatch in dispatches:
            if id(dispatch.loaded) not in latest:
                dispatch.loaded.limits.check(dispatch.kernel)
                self._profile.require_launch(dispatch)
            with self._trying_to(f"make the arguments of kernel `{dispatch.kernel.name}`"):
                launches.append(_Launch(self._context, dispatch, latest.get(id(dispatch.loaded))))
            latest[id(dispatch.loaded)] = launches[-1]

        def run() -> None:
            with lock:
                if next(must_wait):
                    self.sync()
                for launch in launches:
                    loaded = launch.loaded
                    try:
                        if loaded.arguments_from is not launch.token:
                            launch.set_arguments()
                        for image in launch.images:
                            image.copy_in(queue)
                        enqueue(queue, loaded.kernel, launch.global_size, launch.local_size)
                        for image in launch.images:
                            image.copy_out(queue)
                    except cl.Error as error:
                        if error.code in TOO_LARGE:
                            self.sync()  # An earlier kernel's fault can give the same code, and must stay a failure.
                            loaded.limits.require(launch.kernel)
                        raise self._failure(f"launch kernel `{launch.kernel.name}`", error) from None

        return run

    def sync(self) -> None:
        try:
            self._queue.finish()
        except cl.Error as error:
            raise self._failure("finish its work", error) from None
