"""Compare what a user's shader declares with a device. A driver need not refuse what it lacks, and may crash of it.

What is lacking is named as Vulkan names it: a feature, an extension, a property or a bit of subgroup operations.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

from crosswarp.backends.vulkan.facts import FLOAT_CONTROLS, SUBGROUP_OPERATIONS
from crosswarp.backends.vulkan.features import EXTENSIONS
from crosswarp.errors import CompileError
from crosswarp.spirv import validator
from crosswarp.spirv.instructions import Instruction, decode, read_string, version_of
from crosswarp.spirv.opcodes import NAMES
from crosswarp.spirv.shader import (
    CAPABILITY,
    EXECUTION_MODE,
    EXTENSION,
    FLOAT,
    INT,
    KHR_MATRIX,
    NV_MATRIX,
    POINTER,
    VARIABLE,
    VECTOR,
    WORKGROUP,
    Shader,
)
from crosswarp.target.needs import Lack

_CAPABILITIES = {
    9: "shaderFloat16", 10: "shaderFloat64", 11: "shaderInt64", 22: "shaderInt16", 39: "shaderInt8",
    30: "shaderStorageBufferArrayDynamicIndexing", 49: "shaderStorageImageExtendedFormats",
    55: "shaderStorageImageReadWithoutFormat", 56: "shaderStorageImageWriteWithoutFormat",
    **dict(enumerate(SUBGROUP_OPERATIONS, 61)),
    4212: "shaderFloat8", 4213: "shaderFloat8CooperativeMatrix", 4423: "VK_EXT_shader_subgroup_ballot",
    4428: "workgroupMemoryExplicitLayout", 4429: "workgroupMemoryExplicitLayout8BitAccess",
    4430: "workgroupMemoryExplicitLayout16BitAccess", 4431: "VK_EXT_shader_subgroup_vote",
    4433: "storageBuffer16BitAccess", 4434: "uniformAndStorageBuffer16BitAccess", 4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer", 4442: "variablePointers", 4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess", 4450: "storagePushConstant8", 5016: "shaderImageInt64Atomics",
    5055: "shaderSubgroupClock", 5087: "shaderQuadControl", 5116: "shaderBFloat16Type",
    5117: "shaderBFloat16DotProduct", 5118: "shaderBFloat16CooperativeMatrix",
    5297: "VK_NV_shader_subgroup_partitioned", 5301: "VK_EXT_descriptor_indexing",
    5345: "vulkanMemoryModel", 5346: "vulkanMemoryModelDeviceScope",
    5347: "bufferDeviceAddress", 5357: "cooperativeMatrixNV", 5373: "shaderSMBuiltins",
    5430: "cooperativeMatrixReductions", 5431: "cooperativeMatrixConversions",
    5432: "cooperativeMatrixPerElementOperations", 5433: "cooperativeMatrixTensorAddressing",
    5434: "cooperativeMatrixBlockLoads", 5439: "VK_NV_cooperative_matrix2", 5629: "shaderExpectAssume",
    **dict.fromkeys(range(6016, 6020), "shaderIntegerDotProduct"), 6022: "cooperativeMatrix",
    6024: "shaderReplicatedComposites", 6026: "shaderSubgroupRotate", 6029: "shaderFloatControls2",
    # Every device has these: matrices, shaders, the plain kinds of image, queries of them, and device groups.
    **dict.fromkeys((0, 1, 43, 44, 46, 47, 50, 4437), ""),
    # The instructions tell what these need: atomics of other types, and float controls.
    **dict.fromkeys((12, 5612, 5613, 5616, 6033, 6034, 6095, *range(4464, 4469)), ""),
}  # fmt: skip
_NOT_ENABLED = {
    **dict.fromkeys(range(4228, 4232), "VK_EXT_shader_ocp_microscaling_types"),
    4472: "VK_KHR_ray_query",
    5394: "VK_NV_cooperative_vector",
    5447: "VK_NV_cooperative_matrix_decode_vector",
    **dict.fromkeys(range(6912, 6916), "VK_VALVE_shader_mixed_float_dot_product"),
}
"""We cannot enable these capabilities, but can tell that a device lacks them."""
_EXTENSIONS = {
    "SPV_KHR_maximal_reconvergence": "shaderMaximalReconvergence",
    "SPV_KHR_non_semantic_info": "VK_KHR_shader_non_semantic_info",
    "SPV_KHR_relaxed_extended_instruction": "shaderRelaxedExtendedInstruction",
    "SPV_KHR_subgroup_uniform_control_flow": "shaderSubgroupUniformControlFlow",
    **{f"SPV{name[2:]}": name for name in EXTENSIONS if name.startswith(("VK_AMD", "VK_GOOGLE"))},
}
"""Those of SPIR-V that come with no capability."""
_FEATURES_BEHIND = {
    "int8": ("shaderInt8", "storageBuffer8BitAccess", "uniformAndStorageBuffer8BitAccess"),
    "int16": ("shaderInt16", "storageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess"),
    "float16": ("shaderFloat16", "storageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess"),
    "int64": ("shaderInt64",),
    "float64": ("shaderFloat64",),
    "subgroup_shuffle": ("VK_SUBGROUP_FEATURE_SHUFFLE_BIT",),
}
_MATRIX_FEATURES = {KHR_MATRIX: "cooperativeMatrix", NV_MATRIX: "cooperativeMatrixNV"}
_FLOAT_CONTROLS = dict(enumerate(FLOAT_CONTROLS, 4459))
_ATOMICS = {"AtomicFAddEXT": "AtomicAdd", "AtomicFMinEXT": "AtomicMinMax", "AtomicFMaxEXT": "AtomicMinMax"}
_GIVE_POINTERS = (
    *("Variable", "FunctionParameter", "AccessChain", "InBoundsAccessChain", "PtrAccessChain", "ImageTexelPointer"),
    *("Load", "CopyObject", "Bitcast", "ConvertUToPtr", "Phi", "Select", "FunctionCall", "CompositeExtract"),
)
_MEMORIES = {WORKGROUP: "Shared", 11: "Image"}
_SUBGROUP_SCOPE = 3
_ENCODINGS = {0: 1000141000, 4214: 1000491002, 4215: 1000491003}
"""The VkComponentTypeKHR of bfloat16 and of the 8-bit floats."""
_USES = (("A", "M", "K"), ("B", "K", "N"), ("C", "M", "N"), ("Result", "M", "N"), ("D", "M", "N"))
FEATURE_NAMES = frozenset(filter(None, (*_CAPABILITIES.values(), *_EXTENSIONS.values(), "computeFullSubgroups")))


class Offer(Protocol):
    """What this file asks of a `VulkanProfile`."""

    @property
    def device(self) -> str: ...
    @property
    def api(self) -> tuple[int, int]: ...
    @property
    def matrices(self) -> Mapping[str, Sequence[Mapping[str, int]]]: ...
    def offers(self, *names: str) -> bool: ...


def lacks_of_declared(profile: Offer, binary: bytes, known: Collection[str] = ()) -> Iterator[Lack]:
    """It leaves out the features behind the capabilities that are `known` to be lacking."""
    shader, version = Shader(binary), version_of(binary)
    vulkan = {(1, 4): (1, 1) if profile.offers("VK_KHR_spirv_1_4") else (1, 2), (1, 5): (1, 2), (1, 6): (1, 3)}
    if profile.api < vulkan.get(version, (1, 1)):
        has = "{} has Vulkan {}.{}".format(profile.device, *profile.api)
        yield Lack("spirv_version", detail="is SPIR-V {}.{}, but {}".format(*version, has))
    told = {"", *(feature for name in known for feature in _FEATURES_BEHIND.get(name, ()))}
    yield from (Lack(needed) for needed in _needed(shader) if needed not in told and not profile.offers(needed))
    if not profile.offers("scalarBlockLayout") and _has_scalar_layout(binary):
        yield Lack("scalarBlockLayout")
    for kind in shader.types.values():
        if kind.opcode in _MATRIX_FEATURES and profile.offers(_MATRIX_FEATURES[kind.opcode]):
            yield from _lacks_of_matrix(profile, shader, kind)


def require_enabled(name: str, binary: bytes) -> None:
    """The device may well have what we cannot enable, so that is no reason for an xfail."""
    for number, *_ in Shader(binary).all(CAPABILITY):
        if number not in _CAPABILITIES:
            raise CompileError(f"kernel `{name}` declares SPIR-V's capability {number}, which crosswarp cannot enable")


def has_cooperative_matrices(binary: bytes) -> bool:
    return any(each.opcode in (KHR_MATRIX, NV_MATRIX) for each in decode(binary))


def _has_scalar_layout(binary: bytes) -> bool:
    """No capability declares it."""
    standard = ("--uniform-buffer-standard-layout",)
    return bool(validator.complaint_about_foreign(binary, standard)) and not validator.complaint_about_foreign(binary)


def _needed(shader: Shader) -> Iterator[str]:
    yield from (_CAPABILITIES.get(number) or _NOT_ENABLED.get(number, "") for number, *_ in shader.all(CAPABILITY))
    yield from (_EXTENSIONS.get(read_string(words)[0], "") for words in shader.all(EXTENSION))
    for _, mode, *bits in shader.all(EXECUTION_MODE):
        if mode in _FLOAT_CONTROLS:
            yield f"shader{_FLOAT_CONTROLS[mode]}Float{bits[0]}"
    if any(storage == WORKGROUP and initial for _, _, storage, *initial in shader.all(VARIABLE)):
        yield "shaderZeroInitializeWorkgroupMemory"
    pointers: dict[int, Instruction] = {}
    for opcode, operands in shader.instructions:
        name = NAMES.get(opcode, "")
        if name.startswith("Atomic"):
            yield _for_atomic(shader, name, pointers.get(operands[0 if name == "AtomicStore" else 2]))
        elif name.startswith("GroupNonUniform") and _is_extended(shader, shader.types[operands[0]]):
            yield "shaderSubgroupExtendedTypes"
        elif name in _GIVE_POINTERS and (kind := shader.types.get(operands[0])) and kind.opcode == POINTER:
            pointers[operands[1]] = kind


def _for_atomic(shader: Shader, name: str, pointer: Instruction | None) -> str:
    if pointer is None:
        return ""
    storage, content = pointer.operands
    memory, (opcode, (bits, *_)) = _MEMORIES.get(storage, "Buffer"), shader.types[content]
    if opcode == FLOAT:
        return f"shader{memory}Float{bits}{_ATOMICS.get(name, 'Atomics')}"
    return f"shader{memory}Int64Atomics" if (opcode, bits) == (INT, 64) else ""


def _is_extended(shader: Shader, kind: Instruction) -> bool:
    opcode, operands = shader.types[kind.operands[0]] if kind.opcode == VECTOR else kind
    return (opcode == INT and operands[0] != 32) or (opcode == FLOAT and operands[0] == 16)


def _lacks_of_matrix(profile: Offer, shader: Shader, matrix: Instruction) -> Iterator[Lack]:
    """A device lists the products that it has, and a matrix must be part of one."""
    opcode, (bits, *rest) = shader.types[matrix.operands[0]]
    scope, rows, columns, *use = map(shader.values.number, matrix.operands[1:])
    if opcode == INT:
        # Signs are given with each product, so either will do.
        components, spelled = {bits.bit_length() - 1, bits.bit_length() + 3}, f"{bits}-bit integers"
    else:
        components, spelled = {_ENCODINGS.get(rest[0], -2) if rest else bits.bit_length() - 5}, f"{bits}-bit floats"
    if scope != _SUBGROUP_SCOPE and not profile.offers(feature := "cooperativeMatrixWorkgroupScope"):
        yield Lack(feature)
        return
    # With flexible dimensions, the sizes are multiples of some that another query lists. They are left to the driver.
    flexible = matrix.opcode == KHR_MATRIX and profile.offers("cooperativeMatrixFlexibleDimensions")
    parts = _USES if not use else _USES[2:] if use[0] == 2 else _USES[use[0] : use[0] + 1]
    if not any(
        product.get(f"{part}Type", -1) in components
        and (flexible or tuple(map(product.get, (f"{down}Size", f"{across}Size", "scope"))) == (rows, columns, scope))
        for product in profile.matrices.get("KHR" if use else "NV", ())
        for part, down, across in parts
    ):
        detail = f"has a cooperative matrix of {rows} x {columns} {spelled}, which {profile.device} lacks"
        yield Lack("cooperative_matrix_shape", detail=detail)
