"""Give the engine the code of a Vulkan kernel, be it from a file or our own."""

from crosswarp.engine.launch import Source
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import ENTRY_POINT


def source(kernel: CompiledKernel) -> Source:
    """What the `compile` option made of our code has no listing, since the text is that of the code before."""
    if kernel.lowered is None:
        return Source(kernel.spirv, kernel.symbol, kernel.name, kernel.files)
    return Source(
        kernel.spirv,
        ENTRY_POINT,
        kernel.name,
        listing="" if kernel.options.compile else kernel.source,
        is_generated=True,
    )
