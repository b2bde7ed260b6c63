"""A ready-made `BuildOptions.compile` for CUDA."""

import os
import shutil
import subprocess
from pathlib import Path

from crosswarp.argument_types import checked
from crosswarp.errors import CompileError, DeviceError
from crosswarp.runtime.cache import cached_file


@checked
def compile_cuda(source: str, arch: str | None = None, fast_math: bool = False) -> bytes:
    """The CUBIN of CUDA C++, from nvcc, or from NVRTC where no nvcc is on PATH or in CUDA_PATH.

    `arch` is a real architecture, such as `sm_90`. By default it is the first GPU's, and with no GPU `sm_75`.
    """
    from crosswarp.backends.cuda import nvrtc  # Importing crosswarp loads no driver.

    arch = arch or _first_gpu()[0]
    toolkit = os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc") or (toolkit and shutil.which("nvcc", path=Path(toolkit, "bin")))
    if not nvcc:
        own_arch, driver = _first_gpu()
        # A CUBIN for another architecture is for another machine, whose driver is not known.
        return nvrtc.compile_cubin(source, arch, fast_math, driver=driver if arch == own_arch else None).read_bytes()
    command = [nvcc, "--cubin", f"--gpu-architecture={arch}", "--std=c++17", *(["--use_fast_math"] * fast_math)]

    def produce(cubin: Path) -> None:
        text = cubin.with_name("kernel.cu")
        text.write_text(source, encoding="utf-8")
        _run([*command, "--output-file", str(cubin), str(text)], f"refused the kernel for {arch}")

    version = _run([nvcc, "--version"], "does not start")
    return cached_file([version, *command, source], ".cubin", produce).read_bytes()


def _first_gpu() -> tuple[str, int | None]:
    """Its architecture, and its driver's major version of CUDA."""
    from crosswarp.backends.cuda import driver as cuda
    from crosswarp.backends.cuda import nvrtc

    try:
        gpu = cuda.discover()[0]
    except DeviceError:
        return nvrtc.DEFAULT_ARCH, None
    return gpu.arch, gpu.cuda_major


def _run(command: list[str], complaint: str) -> str:
    try:
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise CompileError(f"{command[0]} does not start: {error.strerror}") from None
    if result.returncode:
        raise CompileError(f"{command[0]} {complaint}:\n{result.stderr or result.stdout}")
    return result.stdout
