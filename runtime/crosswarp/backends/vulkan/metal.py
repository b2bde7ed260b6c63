"""SPIRV-Cross, with which MoltenVK turns SPIR-V into Metal's language. Only Apple's own tools can compile that."""

import re
import shutil
from pathlib import Path

from crosswarp.backends.vendor import Description, Resources, VendorCompiler, stamp
from crosswarp.backends.vulkan.loading import entry_point
from crosswarp.backends.vulkan.profiles import built_in
from crosswarp.errors import CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel

_METAL_VERSION = "30000"
_UNIMPLEMENTED = re.compile(r"// unimplemented .*")
"""SPIRV-Cross writes this in the place of an instruction that it does not know, and succeeds."""


class Metal(VendorCompiler):
    name, default_device = "metal", "apple"

    def describe(self) -> Description:
        if self.device != self.default_device:
            raise DeviceError(f"its only device is {self.default_device}")
        if not (program := shutil.which("spirv-cross")):
            raise DeviceError("spirv-cross is not on PATH. Debian and Homebrew have a package of that name")
        self._program = str(Path(program).absolute())
        (profile,) = (each for each in built_in() if each.name == self.device)
        revision = self.run(Path(program).parent, self._program, "--revision")
        return Description(f"SPIRV-Cross {revision}", profile, stamp(program))

    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        (folder / "kernel.spv").write_bytes(kernel.spirv)
        entry = ["--entry", entry_point(kernel), "--stage", "comp"]
        self.run(folder, self._program, "kernel.spv", "--msl", "--msl-version", _METAL_VERSION, *entry, "--output", "m")
        if gaps := _UNIMPLEMENTED.findall((folder / "m").read_text("utf-8", "replace")):
            raise CompileError("\n".join(["SPIRV-Cross left out instructions:", *dict.fromkeys(gaps)]))
        return Resources()
