"""NVIDIA's assembler, given the PTX that NVRTC makes of a kernel."""

import re
import shutil
import tempfile
from pathlib import Path

from crosswarp.backends.cuda import nvrtc
from crosswarp.backends.cuda.nvrtc_library import program_folders
from crosswarp.backends.vendor import Description, Resources, VendorCompiler, stamp
from crosswarp.checker.cuda_launch import architecture_named
from crosswarp.checker.cuda_profile import CudaProfile
from crosswarp.engine import cuda_c
from crosswarp.errors import ArgumentError, CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.target.needs import Lack

_VERSION = re.compile(r"^\.version (\d+\.\d+)", re.MULTILINE)


class _Gpu(CudaProfile):
    def compiled_lacks(self, kernel: CompiledKernel) -> list[Lack]:
        """Whether a file compiles for it is for NVIDIA's compilers to say."""
        return []


class Ptxas(VendorCompiler):
    name, default_device = "ptxas", f"sm_{cuda_c.DEFAULT_ARCHITECTURE}"

    def describe(self) -> Description:
        if not re.fullmatch(r"sm_[1-9]\d\d?[af]?", self.device):
            raise ArgumentError(f"the device of ptxas is an architecture such as sm_90, not {self.device!r}")
        found = (shutil.which("ptxas", path=folder) for folder in (None, *program_folders()))
        if not (program := next(filter(None, found), None)):
            raise DeviceError("ptxas is neither on PATH nor in CUDA_PATH; `pip install nvidia-cuda-nvcc` brings it")
        self._program, self._newest = str(Path(program).absolute()), ""
        library = self.call(nvrtc.version, self.device)
        with tempfile.TemporaryDirectory() as name:
            release = re.search(r"\bV(\d\S*)", self.run(Path(name), self._program, "--version"))
            self._try_out(Path(name))
        profile = _Gpu(device=f"NVIDIA {self.device}", architecture=architecture_named(self.device))
        return Description(f"ptxas {release[1] if release else '?'}, NVRTC {library}", profile, stamp(program))

    def _try_out(self, folder: Path) -> None:
        """An older ptxas refuses NVRTC's PTX for its first line alone. It still refuses a newer instruction."""
        probe = 'extern "C" __global__ void probe() {}'
        try:
            self._assemble(folder, self._ptx(probe, False, "probe"), "probe")
        except CompileError as error:
            if not (known := re.search(r"Unsupported \.version .* current version is '(\d+\.\d+)'", str(error))):
                raise
            self._newest = known[1]
            self._assemble(folder, self._ptx(probe, False, "probe"), "probe")

    def _ptx(self, source: str, fast_math: bool, name: str) -> str:
        ptx = self.call(nvrtc.compile_ptx, source, self.device, fast_math, name)
        return _VERSION.sub(f".version {self._newest}", ptx, count=1) if self._newest else ptx

    def _assemble(self, folder: Path, ptx: str, symbol: str) -> str:
        (folder / "kernel.ptx").write_text(ptx, "utf-8", "replace")
        return self.run(
            folder, self._program, "--verbose", f"--gpu-name={self.device}", f"--entry={symbol}", "kernel.ptx"
        )

    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        text = kernel.source
        ptx = text if cuda_c.is_ptx(text) else self._ptx(text, kernel.options.fast_math, kernel.name)
        told = nvrtc.resources_in(self._assemble(folder, ptx, kernel.symbol))
        return Resources(told.get("registers"), told.get("spill stores"), told.get("stack frame"), told.get("smem", 0))
