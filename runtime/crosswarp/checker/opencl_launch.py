"""Give the engine the code and the arguments of an OpenCL launch, as the driver would get them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crosswarp.engine import opencl_c
from crosswarp.engine.launch import Argument, Image, Packed, Shared, Slot, Source, View
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.opencl_images import texels
from crosswarp.runtime.driver import Dispatch
from crosswarp.target.capabilities import Capabilities

_EXTENSIONS = {"float16": "cl_khr_fp16", "float64": "cl_khr_fp64"}


def source(
    kernel: CompiledKernel, device: Capabilities | None = None, may_fuse: bool = False, hidden: Collection[str] = ()
) -> Source:
    """A file's `#ifdef cl_khr_fp64` goes as on a device with these capabilities, or else as when it was loaded."""
    offered = {name for name in _EXTENSIONS if getattr(device, name)} if device else {"float64"}
    offered |= {need.capability for need in kernel.needs}
    lacking = [*(extension for name, extension in _EXTENSIONS.items() if name not in offered), *hidden]
    without = lacking if kernel.lowered is None else []
    return opencl_c.source_of(
        kernel.source, kernel.symbol, name=kernel.name, files=kernel.files, without=without, may_fuse=may_fuse
    )


def with_images(dispatch: Dispatch, arrays: Sequence[View]) -> list[View | Image]:
    made: list[View | Image] = list(arrays)
    for i, param in enumerate(dispatch.kernel.signature.with_role("array")):
        if param.image:
            held = texels(param.image, dispatch.shapes[i], dispatch.dtypes[i])
            view = replace(arrays[i], element_bytes=held.channel_bytes)
            made[i] = Image(view, held.extent, held.channels, held.channel_type)
    return made


def arguments(
    kernel: CompiledKernel, arrays: Sequence[View | Image], scalars: Sequence[np.generic]
) -> dict[Slot, Argument]:
    """`arrays` and `scalars` are as in a `Dispatch`."""
    local = zip(kernel.signature.with_role("shared"), kernel.shared_bytes, strict=True)
    shared = [Shared(each.name, nbytes, each.dtype.nbytes) for each, nbytes in local]
    return dict(enumerate(kernel.signature.in_order(arrays, (Packed(each.tobytes()) for each in scalars), shared)))
