"""SPIRV-Cross, with which MoltenVK turns SPIR-V into Metal's language. Only Apple's own tools can compile that."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from crosswarp.backends.vendor import Description, Resources, VendorCompiler, stamp
from crosswarp.backends.vulkan.loading import entry_point
from crosswarp.backends.vulkan.profiles import built_in
from crosswarp.errors import CompileError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import ENTRY_POINT
from crosswarp.spirv.grammar import (
    AddressingModel,
    Capability,
    ExecutionMode,
    ExecutionModel,
    MemoryModel,
    Op,
    StorageClass,
)
from crosswarp.spirv.instructions import encode, instruction, string_words

_METAL_VERSION = "30000"
_PACKED_INPUT = 6018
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
        # The profile is of a recent MoltenVK. One with an older SPIRV-Cross does not offer what that cannot translate.
        try:
            with tempfile.TemporaryDirectory() as folder:
                self._translate(_dot_product(), ENTRY_POINT, Path(folder))
        except CompileError:
            profile = replace(profile, facts={**profile.facts, "shaderIntegerDotProduct": False})
        return Description(f"SPIRV-Cross {revision}", profile, stamp(program))

    def compile(self, kernel: CompiledKernel, folder: Path) -> Resources:
        self._translate(kernel.spirv, entry_point(kernel), folder)
        return Resources()

    def _translate(self, binary: bytes, name: str, folder: Path) -> None:
        (folder / "kernel.spv").write_bytes(binary)
        entry = ["--entry", name, "--stage", "comp"]
        self.run(folder, self._program, "kernel.spv", "--msl", "--msl-version", _METAL_VERSION, *entry, "--output", "m")
        if gaps := _UNIMPLEMENTED.findall((folder / "m").read_text("utf-8", "replace")):
            raise CompileError("\n".join(["SPIRV-Cross left out instructions:", *dict.fromkeys(gaps)]))


def _dot_product() -> bytes:
    """A shader that stores the dot product of two packed words."""
    main, void, signature, word, pointer, one, cell, label, product, bound = range(1, 11)
    instructions = [
        instruction(Op.Capability, Capability.Shader),
        instruction(Op.Capability, Capability.DotProduct),
        instruction(Op.Capability, _PACKED_INPUT),
        instruction(Op.Extension, *string_words("SPV_KHR_integer_dot_product")),
        instruction(Op.MemoryModel, AddressingModel.Logical, MemoryModel.GLSL450),
        instruction(Op.EntryPoint, ExecutionModel.GLCompute, main, *string_words(ENTRY_POINT)),
        instruction(Op.ExecutionMode, main, ExecutionMode.LocalSize, 1, 1, 1),
        instruction(Op.TypeVoid, void),
        instruction(Op.TypeFunction, signature, void),
        instruction(Op.TypeInt, word, 32, 1),
        instruction(Op.TypePointer, pointer, StorageClass.Workgroup, word),
        instruction(Op.Constant, word, one, 1),
        instruction(Op.Variable, pointer, cell, StorageClass.Workgroup),
        instruction(Op.Function, void, main, 0, signature),
        instruction(Op.Label, label),
        instruction(Op.SDot, word, product, one, one, 0),
        instruction(Op.Store, cell, product),
        instruction(Op.Return),
        instruction(Op.FunctionEnd),
    ]
    return encode(instructions, bound)
