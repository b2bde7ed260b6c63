"""One tensor IR, lowered to CUDA, OpenCL and SPIR-V. Importing this loads no driver."""

import sys

from crosswarp import _former_paths, nd, target, te, tir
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
from crosswarp.frontends import Kernel, load_kernel, load_source
from crosswarp.runtime.device import Device, device, devices
from crosswarp.runtime.module import Module, Timing, load_module
from crosswarp.runtime.profile import Profile, profiles
from crosswarp.runtime.texture import Texture
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target

# First, since an upgraded checkout may keep an empty folder at a former path.
sys.meta_path.insert(0, _former_paths.FormerPaths())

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
    "Profile",
    "ScheduleError",
    "Target",
    "Texture",
    "Timing",
    "UnsupportedError",
    "build",
    "check",
    "compile_cuda",
    "device",
    "devices",
    "load_kernel",
    "load_module",
    "load_source",
    "lower",
    "nd",
    "profiles",
    "target",
    "te",
    "tir",
]

try:
    from crosswarp.backends.cuda.nvcc import compile_cuda
except ModuleNotFoundError:  # Any back end may be deleted.
    del __all__[__all__.index("compile_cuda")]  # mypy would take `remove` to hold always.
