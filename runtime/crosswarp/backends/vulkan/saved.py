"""Check a kernel from a saved module, since a driver may crash on SPIR-V that is damaged."""

from crosswarp.errors import CompileError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.signature import Layout
from crosswarp.spirv import validator
from crosswarp.spirv.instructions import decode


def check_saved(kernel: CompiledKernel, has_digest: bool) -> None:
    if not kernel.code.binary:
        raise CompileError(f"the code of kernel `{kernel.name}` cannot be right")
    decode(kernel.spirv)
    if kernel.lowered is None:  # A shader from a file was never held to spirv-val.
        signature, layout = kernel.signature, kernel.signature.layout or Layout((), ())
        blocks = len(layout.bindings) - len(signature.with_role("array"))
        if len(layout.offsets) != len(signature.with_role("scalar")) or blocks not in (0, 1):
            raise CompileError(f"the linkage of kernel `{kernel.name}` cannot be right")
    elif not has_digest and (complaint := validator.complaint(kernel.spirv)) is not None:
        raise CompileError(f"kernel `{kernel.name}` is not valid SPIR-V: {complaint}")
