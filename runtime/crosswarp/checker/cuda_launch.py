"""Give the engine the code and the arguments of a CUDA launch, as a GPU would get them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crosswarp.engine import cuda_c
from crosswarp.engine.cuda_c.command import HARDWARE_WIDTH, OWN_FILE
from crosswarp.engine.findings import Finding
from crosswarp.engine.launch import Argument, Bytes, DynamicShared, Memory, Packed, Shared, Slot, Source, View, texture
from crosswarp.errors import ArgumentError, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.cuda_arguments import parameter_blocks
from crosswarp.kernel.places import TextureType
from crosswarp.runtime.driver import Dispatch
from crosswarp.target.target import Target

WARP_SIZES = (4, 8, 16, 32, 64)
MAX_THREADS_PER_BLOCK = 1024
MAX_RESIDENT_THREADS = 2**17
"""In a launch with a grid barrier, where all must be under way at once."""
_SHARED_KIB = {50: 48, 70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 120: 99}
"""What a block can opt in to, from each architecture on. The CUDA Programming Guide lists them."""


def emulated_width(warp_size: int) -> int:
    return warp_size if warp_size in WARP_SIZES else HARDWARE_WIDTH


def architecture(target: Target, default: str | None = None) -> int:
    """80 for sm_80."""
    name = str(target.attrs.get("arch", default or ""))
    return architecture_named(name) if name else cuda_c.DEFAULT_ARCHITECTURE


def architecture_named(name: str) -> int:
    if not (found := re.fullmatch(r"(?:sm|compute)_([1-9]\d\d?)[af]?", name)):
        raise ArgumentError(f"the architecture of a cuda target is a name such as sm_80, not {name!r}")
    return int(found[1])


def architecture_of_ptx(text: str) -> int:
    found = re.search(r"^\s*\.target\b.*?\bsm_(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else cuda_c.DEFAULT_ARCHITECTURE


def compiled_as(architecture: int) -> int:
    """The engine's version of PTX has nothing after sm_90, and a file is read for nothing later either."""
    return architecture if architecture < 100 else max(cuda_c.ARCHITECTURES)


def gist(complaint: str) -> str:
    """The line with a compiler's first error."""
    lines = complaint.splitlines()
    return next((line for line in lines if "error" in line), lines[0]).strip()


def most_shared_bytes(architecture: int) -> int:
    return 1024 * _SHARED_KIB[max((first for first in _SHARED_KIB if first <= architecture), default=50)]


def source(kernel: CompiledKernel, width: int, architecture: int, may_fuse: bool = False) -> Source:
    return cuda_c.source_of(
        kernel.source,
        kernel.symbol,
        name=kernel.name,
        files=kernel.files,
        architecture=compiled_as(architecture),
        width=width,
        fast_math=kernel.options.fast_math,
        is_own=kernel.lowered is not None,
        may_fuse=may_fuse,
    )


def first_values(kernel: CompiledKernel) -> dict[str, Memory]:
    from crosswarp.engine.nvptx import ptx_name

    values: dict[str, Bytes] = {symbol: np.frombuffer(data, np.uint8) for symbol, data in kernel.variables.items()}
    return {ptx_name(symbol): Memory(data) for symbol, data in values.items()}


def arguments(dispatch: Dispatch, views: Sequence[View]) -> dict[Slot, Argument]:
    signature = dispatch.kernel.signature
    arrays: list[View | Packed] = list(views)
    for i, param in enumerate(signature.with_role("array")):
        if isinstance(param.image, TextureType):
            arrays[i] = texture(views[i], dispatch.dtypes[i].numpy, dispatch.shapes[i], param.image)
    blocks = parameter_blocks(signature, arrays, dispatch.scalars)
    slots: dict[Slot, Argument] = {i: Packed(bytes(each.data), each.addresses) for i, each in enumerate(blocks)}
    return slots | {DynamicShared(): Shared("", sum(dispatch.kernel.shared_bytes), 1)}


def refuse_too_many_threads(dispatch: Dispatch) -> None:
    kernel, threads = dispatch.kernel, math.prod(dispatch.kernel.block)
    resident = threads * math.prod(dispatch.grid) * any(need.capability == "grid_barrier" for need in kernel.needs)
    for capability, wanted, offered, what in (
        ("max_threads_per_block", threads, MAX_THREADS_PER_BLOCK, "threads in a block"),
        ("grid_barrier", resident, MAX_RESIDENT_THREADS, "threads at once"),
    ):
        if wanted > offered:
            message = f"kernel `{kernel.name}` needs {wanted} {what}, but the CUDA emulator has {offered}"
            raise UnsupportedError(capability, message)


def without_own_file(finding: Finding) -> Finding:
    """The text that we emit is in no file."""
    steps = tuple(replace(step, file=None) if step.file == OWN_FILE else step for step in finding.steps)
    hints = tuple(replace(hint, text=hint.text.replace(f" {OWN_FILE}:", " line ")) for hint in finding.hints)
    return replace(finding, steps=steps, hints=hints)
