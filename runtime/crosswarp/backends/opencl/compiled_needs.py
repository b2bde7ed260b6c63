"""What a `.cl` file needs that only compiling it shows. A profile has no compiler of its own to ask."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from crosswarp.checker import opencl_launch
from crosswarp.engine.ir import Space
from crosswarp.engine.opencl_c import Refused
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import decode
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.needs import Lack

OPTIONAL = (
    "cl_khr_subgroups",
    "cl_intel_subgroups",
    "cl_intel_subgroups_short",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_3d_image_writes",
)
"""The engine's compiler has these, unless it is told to hide them."""
_ALWAYS_DECLARED = {12: "cl_khr_int64_base_atomics", 5568: "cl_intel_subgroups", 5569: "cl_intel_subgroups"}
"""Their functions compile even when they are hidden, and show as these capabilities of SPIR-V."""


def compiled_lacks(kernel: CompiledKernel, device: Capabilities, hidden: Collection[str]) -> Iterator[Lack]:
    from crosswarp.engine.prepared import prepare

    try:
        source = opencl_launch.source(kernel, device, hidden=hidden)
    except Refused:
        yield from map(Lack, _wanted(kernel, device, hidden))
        return
    declared = (each.operands[0] for each in decode(source.binary) if each.opcode == Op.Capability)
    yield from (Lack(name) for name in map(_ALWAYS_DECLARED.get, declared) if name and name in hidden)
    storages = prepare(source, 1).layout.storages
    own = sum(each.size for each in storages if each.space == Space.SHARED and each.slot is None)
    if (total := own + sum(kernel.shared_bytes)) > device.max_shared_memory_per_block:
        yield Lack("max_shared_memory_per_block", total, device.max_shared_memory_per_block)


def _wanted(kernel: CompiledKernel, device: Capabilities, hidden: Collection[str]) -> list[str]:
    """As few as let it compile. Raises Refused if all of them do not."""
    opencl_launch.source(kernel, device)
    spared: list[str] = []
    for name in reversed([*hidden]):
        with suppress(Refused):
            opencl_launch.source(kernel, device, hidden=[*spared, name])
            spared.append(name)
    return [name for name in hidden if name not in spared]
