"""NVIDIA's run-time compiler, from CUDA C++ to a CUBIN. It needs neither a GPU nor its driver."""

import ctypes
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crosswarp.backends.cuda.nvrtc_library import Nvrtc, choose
from crosswarp.errors import CompileError
from crosswarp.runtime.cache import cached_file

DEFAULT_ARCH = "sm_75"
"""The oldest that NVRTC 13 takes."""


def version(arch: str = DEFAULT_ARCH, driver: int | None = None) -> str:
    """Raises DeviceError if NVRTC is missing, and CompileError if none fits."""
    return choose(arch, driver).version


def compile_cubin(
    source: str, arch: str = DEFAULT_ARCH, fast_math: bool = False, name: str = "kernel", driver: int | None = None
) -> Path:
    """The cached CUBIN for a real architecture, such as `sm_90`. `name` serves only the message of a CompileError.

    `driver` is the major version of CUDA that is to load it.
    """
    compiler, options = choose(arch, driver), _options(arch, fast_math)

    def produce(path: Path) -> None:
        path.write_bytes(_compile(compiler, source, options, f"kernel `{name}` for {arch}")[0])

    return cached_file([compiler.version, *options, source], ".cubin", produce)


def compile_ptx(source: str, arch: str, fast_math: bool, name: str) -> str:
    """What NVRTC would give its own assembler for a real architecture."""
    options = _options(arch.replace("sm_", "compute_"), fast_math)
    return _compile(choose(arch), source, options, f"kernel `{name}` for {arch}", "PTX")[0].rstrip(b"\0").decode()


def _options(arch: str, fast_math: bool) -> list[str]:
    # These are NVRTC's defaults, but results depend on them.
    exact = ["--ftz=false", "--prec-div=true", "--prec-sqrt=true"]
    return [f"--gpu-architecture={arch}", "--std=c++17", *(["--use_fast_math"] if fast_math else exact)]


def resource_report(source: str, arch: str = DEFAULT_ARCH) -> dict[str, int]:
    """What the kernel takes: `registers`, and bytes of `stack frame`, `spill stores`, `spill loads` and `smem`."""
    compiler = choose(arch)
    options = [f"--gpu-architecture={arch}", "--std=c++17", "--ptxas-options=--verbose"]

    def produce(path: Path) -> None:
        # NVRTC's own cache, which came with 12.9, would leave out the report.
        uncached = ["--no-cache"] * (compiler.release >= (12, 9))
        path.write_bytes(_compile(compiler, source, [*options, *uncached], f"a kernel for {arch}")[1])

    return resources_in(
        cached_file([compiler.version, *options, source], ".log", produce).read_text("utf-8", "replace")
    )


def resources_in(log: str) -> dict[str, int]:
    """From what a verbose ptxas prints. `smem` is there only for a kernel that declares shared memory."""
    found = re.findall(r"(\d+) (?:bytes )?(registers|stack frame|spill stores|spill loads|smem)", log)
    return {name: max(int(count) for count, other in found if other == name) for _, name in found}


def _compile(
    compiler: Nvrtc, source: str, options: Sequence[str], what: str, form: str = "CUBIN"
) -> tuple[bytes, bytes]:
    """The code and the log."""
    library, program = compiler.library, ctypes.c_void_p()
    # A user's kernel may call `constexpr` functions that are not marked `__device__`.
    options = [*options, "--device-as-default-execution-space"]
    options += [f"--include-path={folder}" for folder in compiler.headers]

    def check(status: int, log: bytes = b"") -> None:
        if status:
            reason = library.nvrtcGetErrorString(status).decode()
            details = log.rstrip(b"\0").decode(errors="replace")
            raise CompileError(f"NVRTC {compiler.version} refused {what} ({reason}):\n{details}")

    def fetch(kind: str) -> bytes:
        size = ctypes.c_size_t()
        check(library[f"nvrtcGet{kind}Size"](program, ctypes.byref(size)))
        content = ctypes.create_string_buffer(size.value)
        if size.value:
            check(library[f"nvrtcGet{kind}"](program, content))
        return content.raw

    check(library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None))
    try:
        words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        # NVRTC 12.0 leaves its thread in the C locale, where Python would read and write text files as ASCII.
        with ThreadPoolExecutor(1) as thread:
            status = thread.submit(library.nvrtcCompileProgram, program, len(options), words).result()
        check(status, fetch("ProgramLog"))
        if code := fetch(form):
            return code, fetch("ProgramLog")
        raise CompileError(f"NVRTC made no {form} of {what}; name a real architecture, such as {DEFAULT_ARCH}")
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
