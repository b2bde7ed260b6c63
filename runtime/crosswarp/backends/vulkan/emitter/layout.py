"""A module under construction: its ids, and its sections in the order that the specification demands."""

from crosswarp.spirv.grammar import AddressingModel, Capability, Decoration, MemoryModel, Op
from crosswarp.spirv.instructions import Instruction, encode, instruction, string_words

_EXTENSIONS = {
    Capability.StorageBuffer8BitAccess: "SPV_KHR_8bit_storage",
    Capability.AtomicFloat32AddEXT: "SPV_EXT_shader_atomic_float_add",
    Capability.DotProduct: "SPV_KHR_integer_dot_product",
    Capability.BFloat16TypeKHR: "SPV_KHR_bfloat16",
    Capability.VulkanMemoryModel: "SPV_KHR_vulkan_memory_model",
    Capability.CooperativeMatrixKHR: "SPV_KHR_cooperative_matrix",
}


class Layout:
    def __init__(self) -> None:
        self.capabilities = {Capability.Shader}
        self.entry: list[Instruction] = []
        self.declarations: list[Instruction] = []
        """Types, constants and global variables."""
        self.function: list[Instruction] = []
        self._bound = 1
        self._glsl: int | None = None
        self._names: dict[int, Instruction] = {}
        self._member_names: list[Instruction] = []
        self._decorations: list[Instruction] = []

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def glsl(self) -> int:
        """The id of GLSL.std.450, which is imported on first use."""
        if self._glsl is None:
            self._glsl = self.new_id()
        return self._glsl

    def name(self, target: int, name: str) -> None:
        """An id keeps its first name."""
        self._names.setdefault(target, instruction(Op.Name, target, *string_words(name)))

    def decorate(self, target: int, decoration: Decoration, *literals: int) -> None:
        self._decorations.append(instruction(Op.Decorate, target, decoration, *literals))

    def place_member(self, struct: int, member: int, name: str, offset: int) -> None:
        self._member_names.append(instruction(Op.MemberName, struct, member, *string_words(name)))
        self._decorations.append(instruction(Op.MemberDecorate, struct, member, Decoration.Offset, offset))

    def binary(self) -> bytes:
        capabilities = sorted(self.capabilities)
        extensions = [_EXTENSIONS[capability] for capability in capabilities if capability in _EXTENSIONS]
        model = MemoryModel.Vulkan if Capability.VulkanMemoryModel in capabilities else MemoryModel.GLSL450
        sections = [
            *(instruction(Op.Capability, capability) for capability in capabilities),
            *(instruction(Op.Extension, *string_words(extension)) for extension in extensions),
            *([instruction(Op.ExtInstImport, self._glsl, *string_words("GLSL.std.450"))] if self._glsl else []),
            instruction(Op.MemoryModel, AddressingModel.Logical, model),
            *self.entry,
            *self._names.values(),
            *self._member_names,
            *self._decorations,
            *self.declarations,
            *self.function,
        ]
        return encode(sections, self._bound)
