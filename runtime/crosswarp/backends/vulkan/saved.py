"""Check a kernel from a saved module, since a driver may crash on SPIR-V that is damaged."""

from crosswarp.errors import CompileError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.spirv import validator
from crosswarp.spirv.instructions import decode


def check_saved(kernel: CompiledKernel, has_digest: bool) -> None:
    if not kernel.code.binary:
        raise CompileError(f"the code of kernel `{kernel.name}` cannot be right")
    decode(kernel.spirv)
    if kernel.lowered is None:  # A shader from a file was never held to spirv-val.
        signature = kernel.signature
        if len(signature.layout or ()) != len(signature.parameters) or any(
            place.offset is None for place in signature.places_of("scalar")
        ):
            raise CompileError(f"the linkage of kernel `{kernel.name}` cannot be right")
    elif not has_digest and (complaint := validator.complaint(kernel.spirv)) is not None:
        raise CompileError(f"kernel `{kernel.name}` is not valid SPIR-V: {complaint}")
