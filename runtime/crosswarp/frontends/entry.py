"""What reading a file gives: code for a driver, and the signature that calls are held to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from crosswarp.kernel.code import Code, Linkage
from crosswarp.target.needs import Need
from crosswarp.tir.dtype import DType


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Literal["array", "scalar", "shared"]
    dtype: DType
    """Of one lane. An array of structures is bytes."""
    writable: bool = False


@dataclass(frozen=True)
class Entry:
    kind: str
    """Of the devices that can run it."""
    parameters: tuple[Parameter, ...]
    linkage: Linkage
    code: Callable[[tuple[int, ...]], Code]
    """For blocks of this size."""
    needs: tuple[Need, ...] = ()
    has_dynamic_shared: bool = False
    static_shared_bytes: Callable[[tuple[int, ...]], int] = lambda block: 0
    """What the kernel itself declares, for blocks of this size. OpenCL's is not read."""
    max_threads: int | None = None
    """From CUDA's `__launch_bounds__`."""
    required_block: tuple[int, ...] | None = None
    """From OpenCL's `reqd_work_group_size`."""
