"""One tensor IR, lowered to CUDA, OpenCL and SPIR-V. Importing this loads no driver."""

from crosswarp import nd, target, te, tir
from crosswarp.build import build, lower
from crosswarp.checker import check
from crosswarp.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    InternalError,
    KernelFault,
    ScheduleError,
    UnsupportedError,
)
from crosswarp.handwritten import Kernel, load_kernel
from crosswarp.runtime.device import Device, device, devices
from crosswarp.runtime.module import Module, Timing, load_module
from crosswarp.runtime.nvcc import compile_cuda
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target

__all__ = [
    "ArgumentError",
    "BuildOptions",
    "CompileError",
    "Device",
    "DeviceError",
    "Error",
    "InternalError",
    "Kernel",
    "KernelFault",
    "Module",
    "ScheduleError",
    "Target",
    "Timing",
    "UnsupportedError",
    "build",
    "check",
    "compile_cuda",
    "device",
    "devices",
    "load_kernel",
    "load_module",
    "lower",
    "nd",
    "target",
    "te",
    "tir",
]
