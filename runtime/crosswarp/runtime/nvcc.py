"""A ready-made `BuildOptions.compile` for CUDA."""

import os
import shutil
import subprocess
from pathlib import Path

from crosswarp.checked import checked
from crosswarp.errors import CompileError, DeviceError
from crosswarp.runtime.cache import cached_file


@checked
def compile_cuda(source: str, arch: str | None = None, fast_math: bool = False) -> bytes:
    """The CUBIN of CUDA C++, from nvcc, or from NVRTC where no nvcc is on PATH or in CUDA_PATH.

    `arch` is a real architecture, such as `sm_90`. By default it is the first GPU's, and with no GPU `sm_75`.
    """
    from crosswarp.runtime.drivers import nvrtc  # Importing crosswarp loads no driver.

    arch = arch or _first_arch()
    toolkit = os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc") or (toolkit and shutil.which("nvcc", path=Path(toolkit, "bin")))
    if not nvcc:
        return nvrtc.compile_cubin(source, arch, fast_math).read_bytes()
    command = [nvcc, "--cubin", f"--gpu-architecture={arch}", "--std=c++17", *(["--use_fast_math"] * fast_math)]

    def produce(cubin: Path) -> None:
        text = cubin.with_name("kernel.cu")
        text.write_text(source, encoding="utf-8")
        _run([*command, "--output-file", str(cubin), str(text)], f"refused the kernel for {arch}")

    version = _run([nvcc, "--version"], "does not start")
    return cached_file([version, *command, source], ".cubin", produce).read_bytes()


def _first_arch() -> str:
    from crosswarp.runtime.drivers import cuda, nvrtc

    try:
        return cuda.discover()[0].arch
    except DeviceError:
        return nvrtc.DEFAULT_ARCH


def _run(command: list[str], complaint: str) -> str:
    try:
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise CompileError(f"{command[0]} does not start: {error.strerror}") from None
    if result.returncode:
        raise CompileError(f"{command[0]} {complaint}:\n{result.stderr or result.stdout}")
    return result.stdout
