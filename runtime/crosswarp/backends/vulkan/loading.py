"""What a pipeline is made of: the code, the descriptors and the sizes of the blocks of constants."""

from itertools import repeat

from crosswarp.backends.vulkan.emitter.float_controls import offered_controls, with_float_controls
from crosswarp.errors import CompileError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import ENTRY_POINT, Binding, Place, packed
from crosswarp.kernel.signature import Signature
from crosswarp.spirv.grammar import ExecutionModel, Op
from crosswarp.spirv.instructions import decode, read_string
from crosswarp.target.capabilities import Capabilities


def binary_to_load(kernel: CompiledKernel, device: Capabilities) -> bytes:
    """The kernel's SPIR-V, with the float controls of the device that it is about to run on."""
    binary, options = kernel.spirv, kernel.options
    if kernel.lowered is None:
        return binary
    if options.compile is not None:
        entries = [each.operands for each in decode(binary) if each.opcode == Op.EntryPoint]
        if not any(each[0] == ExecutionModel.GLCompute and read_string(each[2:])[0] == ENTRY_POINT for each in entries):
            raise CompileError(f"what `compile` made of `{kernel.name}` has no compute entry point `{ENTRY_POINT}`")
        return binary
    asked, offered = offered_controls(kernel.target.capabilities), offered_controls(device)
    controls = asked & offered if kernel.target.names_device else offered
    return binary if options.fast_math or controls == asked else with_float_controls(binary, controls)


def entry_point(kernel: CompiledKernel) -> str:
    return kernel.symbol if kernel.lowered is None else ENTRY_POINT


def _descriptor_type(place: Place) -> str:
    if place.image is not None:
        return "STORAGE_TEXEL_BUFFER" if place.image.view == "BUFFER" else "STORAGE_IMAGE"
    return "STORAGE_BUFFER" if place.offset is None else "UNIFORM_BUFFER"


def descriptor_types(signature: Signature) -> dict[Binding, str]:
    return {place.binding: _descriptor_type(place) for place in signature.places if place.binding is not None}


def block_bytes(signature: Signature) -> dict[Binding | None, int]:
    scalars = (each.dtype.numpy.type(0) for each in signature.with_role("scalar"))
    blocks = packed(signature.places, signature.in_order(repeat(None), scalars))
    return {binding: len(block.data) for binding, block in blocks.items()}
