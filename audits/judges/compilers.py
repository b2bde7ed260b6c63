"""Judges of emitted code."""

import shutil

import pytest

from audits.judges.judge import KernelJudge, Unavailable
from crosswarp import CompileError, DeviceError
from crosswarp.backends.cuda import nvrtc
from crosswarp.backends.vulkan.emitter.audit import check_barriers
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.spirv import validator
from crosswarp.target.matrix_units import MMA_SINCE, units_needed


class SpirvVal(KernelJudge):
    kind = "vulkan"
    why_passed_over = "this spirv-val is older than their cooperative matrices (`tox -e lavapipe` has a current one)"

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        if not shutil.which("spirv-val"):
            raise Unavailable("spirv-val (Debian's spirv-tools)")

    def examine(self, kernel: CompiledKernel) -> int:
        ask = validator.complaint_about_foreign if kernel.lowered is None else validator.complaint
        if (complaint := ask(kernel.spirv)) is None:
            return 1
        if not (units_needed(kernel.needs) and validator.is_too_old(complaint)):
            raise CompileError(complaint)
        self.passed_over += 1
        return 0


class SpirvBarriers(KernelJudge):
    """Our own, since no validator notices a barrier that leaves out Workgroup memory."""

    kind = "vulkan"
    unit = "barriers"

    def examine(self, kernel: CompiledKernel) -> int:
        # A kernel from a file has no TIR to be held to.
        return 0 if kernel.lowered is None else check_barriers(kernel.lowered, kernel.spirv)


class Nvrtc(KernelJudge):
    """The emulator compiles CUDA text with Clang, which accepts some that NVIDIA's compiler refuses."""

    kind = "cuda"

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        try:
            nvrtc.version()
        except DeviceError as error:
            raise Unavailable(f"NVRTC ({error})") from None

    def examine(self, kernel: CompiledKernel) -> int:
        newer = [f"sm_{MMA_SINCE[unit]}" for unit in units_needed(kernel.needs)]
        nvrtc.compile_cubin(kernel.source, max([nvrtc.DEFAULT_ARCH, *newer]), kernel.options.fast_math, kernel.name)
        return 1
